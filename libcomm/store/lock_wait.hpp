#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include <comm/status.hpp>

namespace comm::detail {

/// Paces the attempts to take a lock that another process holds. A blocking call could not be interrupted.
class lock_wait {
public:
  /// Sleeps, the longer the more attempts have failed. False, at once, after `cancel`.
  [[nodiscard]] bool pause(int failed_attempts) const {
    if (is_cancelled()) return false;
    std::this_thread::sleep_for(std::chrono::microseconds{100 + 10 * std::min(failed_attempts, 1000)});
    return true;
  }

  /// Any thread may call it.
  void cancel() noexcept { is_cancelled_ = true; }
  [[nodiscard]] bool is_cancelled() const noexcept { return is_cancelled_; }

  static error cancellation(const std::string& path) {
    return {errc::closed, "the store was closed while it waited for another process's lock on " + path};
  }

private:
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace comm::detail
