#pragma once

#include <array>
#include <csignal>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// While it lives, the first SIGINT or SIGTERM makes a descriptor readable, and the second ends the process.
class signal_trap {
public:
  /// Throws `comm::error` if the process has one already.
  signal_trap();
  signal_trap(const signal_trap&) = delete;
  signal_trap& operator=(const signal_trap&) = delete;
  ~signal_trap();

  [[nodiscard]] int fd() const noexcept { return bell_.get(); }

private:
  descriptor bell_;
  std::array<struct sigaction, 2> former_{};
};

}  // namespace comm::detail
