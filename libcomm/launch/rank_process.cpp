#include "libcomm/launch/rank_process.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include "libcomm/os/host.hpp"

namespace comm::detail::launcher {

rank_process::~rank_process() {
  signal(SIGKILL);
  if (child_running()) ::waitpid(child_, nullptr, 0);
}

int rank_process::start(const spawn_request& request) {
  const auto result = spawn(request, line_);
  if (result.failure == 0) child_ = result.pid;
  return result.failure;
}

bool rank_process::admit(int pid) {
  if (wrapped_running()) return pid == wrapped_->pid;
  if (pid == child_) {
    child_joined_ = true;
    return true;
  }
  if (child_joined_ || !child_running() || pid <= 0) return false;
  wrapped_.emplace(wrapped_program{pid, open_pidfd(pid), {}});
  wrapped_->line.tie(pid);
  return true;
}

bool rank_process::wrapped_running() const noexcept {
  if (!wrapped_) return false;
  // Without a pidfd no event reports the program's exit, so it counts as running only while its wrapper does.
  if (!wrapped_->exit_notice) return child_running() && ::kill(wrapped_->pid, 0) == 0;
  return !has_ended(wrapped_->exit_notice);
}

void rank_process::signal(int number) const noexcept {
  const int wrapped_group = wrapped_running() ? ::getpgid(wrapped_->pid) : -1;
  // Signal the group only while a known process is in it. Otherwise its id may have been reused.
  if ((child_running() || (wrapped_group > 0 && wrapped_group == child_)) && ::kill(-child_, number) != 0 &&
      child_running())
    ::kill(child_, number);
  if (wrapped_group > 0 && wrapped_group != child_) ::kill(wrapped_->pid, number);
}

}  // namespace comm::detail::launcher
