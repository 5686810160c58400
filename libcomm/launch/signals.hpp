#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <optional>
#include <string>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail::launcher {

/// Blocks the signals that the launcher handles, and delivers them through a signalfd, until it is destroyed.
class signal_inbox {
public:
  signal_inbox();
  signal_inbox(const signal_inbox&) = delete;
  signal_inbox& operator=(const signal_inbox&) = delete;
  ~signal_inbox();

  [[nodiscard]] int fd() const noexcept { return inbox_.get(); }
  std::optional<signalfd_siginfo> next() noexcept;

private:
  sigset_t old_mask_{};
  struct sigaction old_child_action_ {};
  descriptor inbox_;
};

/// "signal 11 (Segmentation fault)"
std::string describe_signal(int number);

}  // namespace comm::detail::launcher
