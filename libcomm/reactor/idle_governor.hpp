#pragma once

#include <algorithm>

#include <comm/settings.hpp>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// Decides whether an idle loop spins, yields or sleeps. Staying awake pays if work arrives sooner than a sleep and a
/// wake-up would take, so the time awake grows after a short sleep and shrinks after a long one.
class idle_governor {
public:
  enum class step { spin, yield, sleep };

  /// `ranks_per_cpu` is the host's ratio, rounded up.
  idle_governor(idle_policy policy, int ranks_per_cpu) noexcept;

  [[nodiscard]] bool may_spin() const noexcept {
    return policy_ == idle_policy::spin || (policy_ == idle_policy::adaptive && !crowded_);
  }
  [[nodiscard]] step next(time_point idle_since, time_point now) noexcept {
    switch (policy_) {
      case idle_policy::spin: return step::spin;
      case idle_policy::yield: return step::yield;
      case idle_policy::sleep: return step::sleep;
      case idle_policy::adaptive: break;
    }
    const duration idle_for = now - idle_since;
    if (!crowded_ && idle_for < std::min(patience_, longest_spin)) return step::spin;
    if (now < no_yields_until_) return step::sleep;
    if (idle_for < patience_) return step::yield;
    if (stubborn_turns_ == 0 || idle_for > longest_stubborn_wait) return step::sleep;
    --stubborn_turns_;
    return step::yield;
  }

  /// True if the yield was slow, which means that another process has the core. A sleeping thread would preempt that
  /// process on wake-up, so the loop sleeps instead of yielding for a while. That period grows if slow yields recur.
  bool yielded(time_point from, time_point to) noexcept {
    if (to - from < slow_yield_) return false;
    ban_yields(from, to);
    return true;
  }

  /// `idle_for` covers the sleep and the wait before it.
  void woke(duration idle_for) noexcept;

private:
  static constexpr duration longest_spin = std::chrono::microseconds{20};
  static constexpr duration longest_stubborn_wait = std::chrono::milliseconds{10};

  void ban_yields(time_point from, time_point to) noexcept;

  idle_policy policy_;
  /// Ranks outnumber CPUs. The loop never spins then, as that would take the CPU from the rank it waits for.
  bool crowded_;
  duration slow_yield_;
  std::size_t short_sleeps_ = 0;
  std::size_t stubborn_turns_ = 0;
  duration patience_ = std::chrono::microseconds{50};
  time_point no_yields_until_{};
  int ban_factor_ = 1;
};

}  // namespace comm::detail
