#pragma once

#include <array>
#include <csignal>
#include <optional>

namespace comm::detail {

/// Restores, on destruction, the signal handlers that changed. Libraries that libfabric loads install their own.
class handler_guard {
public:
  handler_guard() noexcept {
    for (int number = 1; number < NSIG; ++number) saved_[number] = action_for(number);
  }
  handler_guard(const handler_guard&) = delete;
  handler_guard& operator=(const handler_guard&) = delete;
  ~handler_guard() {
    for (int number = 1; number < NSIG; ++number) {
      const auto now = action_for(number);
      const auto& before = saved_[number];
      if (now && before && (now->sa_handler != before->sa_handler || now->sa_flags != before->sa_flags))
        ::sigaction(number, &*before, nullptr);
    }
  }

private:
  static std::optional<struct sigaction> action_for(int number) noexcept {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0) return std::nullopt;
    return action;
  }

  std::array<std::optional<struct sigaction>, NSIG> saved_;
};

}  // namespace comm::detail
