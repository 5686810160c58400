#pragma once

#include <algorithm>

#include <comm/settings.hpp>

namespace comm::detail {

/// Decides what a loop without work does. Staying awake pays if work comes sooner than a sleep and a wake-up would
/// take, so patience grows after a short sleep and shrinks after a long one.
class idle_governor {
public:
  enum class step { spin, yield, sleep };

  /// `crowded`: the host's ranks outnumber its CPUs, so spinning keeps out the very rank that we wait for.
  idle_governor(idle_policy policy, bool crowded) noexcept : policy_{policy}, crowded_{crowded} {}

  [[nodiscard]] step next(duration idle_for) const noexcept {
    switch (policy_) {
      case idle_policy::spin: return step::spin;
      case idle_policy::yield: return step::yield;
      case idle_policy::sleep: return step::sleep;
      case idle_policy::adaptive: break;
    }
    if (idle_for >= patience_) return step::sleep;
    return crowded_ || idle_for >= longest_spin ? step::yield : step::spin;
  }

  /// `idle_for` covers the sleep and the wait before it.
  void woke(duration idle_for) noexcept {
    patience_ = idle_for < most_patience ? std::min(2 * std::max(patience_, idle_for), most_patience)
                                         : std::max(patience_ / 4, least_patience);
  }

private:
  static constexpr duration longest_spin = std::chrono::microseconds{20};
  static constexpr duration least_patience = std::chrono::microseconds{5};
  static constexpr duration most_patience = std::chrono::microseconds{500};

  idle_policy policy_;
  bool crowded_;
  duration patience_ = std::chrono::microseconds{50};
};

}  // namespace comm::detail
