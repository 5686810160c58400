#pragma once

#include <optional>

#include "libcomm/launch/spawn.hpp"

namespace comm::detail::launcher {

/// The processes of one rank: the launcher's child with its group, and the program that joined the job. The two are the
/// same unless the child is a wrapper. The destructor kills them all, unless `release` was called.
class rank_process {
public:
  rank_process() = default;
  rank_process(const rank_process&) = delete;
  rank_process& operator=(const rank_process&) = delete;
  ~rank_process();

  /// Gives 0, or the errno with which the program could not be started.
  int start(const spawn_request& request);
  [[nodiscard]] int child() const noexcept { return child_; }
  void reaped(int wait_status) noexcept { wait_status_ = wait_status; }
  [[nodiscard]] const std::optional<int>& wait_status() const noexcept { return wait_status_; }

  /// Whether `pid` may join as this rank. False while another process that joined as this rank is alive.
  bool admit(int pid);
  /// Turns readable when a program behind a wrapper ends; negative if there is none.
  [[nodiscard]] int wrapped_exit() const noexcept { return wrapped_ ? wrapped_->exit_notice.get() : -1; }
  [[nodiscard]] bool wrapped_running() const noexcept;
  [[nodiscard]] bool running() const noexcept { return child_running() || wrapped_running(); }

  void signal(int number) const noexcept;
  /// Lets the rank's background processes outlive the launcher.
  void release() const noexcept { line_.untie(); }

private:
  /// The program has its own lifeline, because wrappers such as `timeout` move it to another process group.
  struct wrapped_program {
    int pid;
    descriptor exit_notice;
    lifeline line;
  };

  [[nodiscard]] bool child_running() const noexcept { return child_ > 0 && !wait_status_; }

  lifeline line_;
  int child_ = -1;
  bool child_joined_ = false;
  std::optional<int> wait_status_;
  std::optional<wrapped_program> wrapped_;
};

}  // namespace comm::detail::launcher
