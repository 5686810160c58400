#pragma once

#include <optional>

#include "libcomm/launch/spawn.hpp"

namespace comm::detail::launcher {

/// The processes of one rank: the launcher's child and its group, and the program that joined the job. That is the
/// child itself unless the child is a wrapper. All are killed when this object goes, unless `release` came first.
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

  /// Whether `pid` may act as this rank: not while another process that has done so is alive.
  bool admit(int pid);
  /// Turns readable when a program behind a wrapper ends; negative if there is none.
  [[nodiscard]] int wrapped_exit() const noexcept { return wrapped_ ? wrapped_->exit_notice.get() : -1; }
  [[nodiscard]] bool wrapped_running() const noexcept;
  [[nodiscard]] bool running() const noexcept { return child_running() || wrapped_running(); }

  void signal(int number) const noexcept;
  /// Lets what the rank left in the background live on.
  void release() const noexcept { line_.untie(); }

private:
  /// It has a lifeline of its own because wrappers such as `timeout` move it to another group.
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
