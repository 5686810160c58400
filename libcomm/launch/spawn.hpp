// Starts a process that cannot outlive the launcher.
#pragma once

#include <sched.h>

#include <array>
#include <string>
#include <vector>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail::launcher {

struct pipe_ends {
  descriptor reader;
  descriptor writer;
};

pipe_ends make_pipe();

/// Makes the kernel kill a process or a group when this object is destroyed, or when the launcher dies of SIGKILL.
///
/// It is a pipe with both ends in the launcher. Each end raises SIGKILL in place of SIGIO when the other closes. The
/// victim needs no descriptor, handler or thread, and may be stopped. The kernel holds a reference to the victim, so a
/// reused pid is never hit.
class lifeline {
public:
  lifeline();

  /// As for `kill`: a pid, or a negated process group. Safe between `vfork` and `exec`.
  void tie(int victim) const noexcept;
  void untie() const noexcept { tie(0); }

private:
  pipe_ends pipe_;
};

struct spawn_request {
  std::vector<std::string> command;
  std::vector<std::string> environment;
  /// Standard input, output and error.
  std::array<int, 3> streams{};
  /// An extra descriptor that the process inherits under the same number.
  int inherited = -1;
  /// The CPU affinity. Null leaves the process unbound.
  const cpu_set_t* cpus = nullptr;
};

struct spawn_result {
  int pid = -1;
  /// The errno of a failed `exec`, after which the process has exited. 0 on success.
  int failure = 0;
};

/// Starts the process as the leader of a new group, which is tied to `line` before the program runs.
spawn_result spawn(const spawn_request& request, const lifeline& line);

}  // namespace comm::detail::launcher
