// Starting one process, and tying its life to the launcher's.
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

/// Has the kernel kill a process or a group when this object goes, even by the launcher's own kill -9.
///
/// It is a pipe with both ends in the launcher, each set to raise SIGKILL in place of SIGIO: whichever closes first
/// sets off the other. So the victim needs no descriptor, handler or thread, and may be stopped. The kernel holds
/// the victim by reference, so a number that has been reused is never hit.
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
  /// One more descriptor to keep, under its own number.
  int inherited = -1;
  /// Null leaves it unbound.
  const cpu_set_t* cpus = nullptr;
};

struct spawn_result {
  int pid = -1;
  /// The errno of an `exec` that failed; the process is gone then.
  int failure = 0;
};

/// Starts the process as the leader of a new group, which is tied to `line` before the program runs.
spawn_result spawn(const spawn_request& request, const lifeline& line);

}  // namespace comm::detail::launcher
