#pragma once

#include "tests/support/process.hpp"

namespace comm::test {

/// Shuts this process in, so that whatever a job leaves behind can be told from the rest of the machine's: it adopts
/// orphans, and has a loopback network, a /dev/shm, System V IPC and a directory for temporary files of its own.
class sandbox {
public:
  /// Where namespaces are denied it says so, and looks only for processes and temporary files.
  sandbox();

  /// For the processes in it.
  [[nodiscard]] std::map<std::string, std::string> environment() const;
  /// Once the launcher has been reaped. Gives what is left, after the time that dying takes; processes are killed.
  [[nodiscard]] std::vector<std::string> leftovers() const;

private:
  scratch_directory temporary_;
  bool has_namespaces_;
};

std::vector<int> children_of(int pid);

}  // namespace comm::test
