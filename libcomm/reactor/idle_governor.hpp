#pragma once

#include <algorithm>
#include <bit>

#include <comm/settings.hpp>

namespace comm::detail {

/// Decides what a loop without work does. Staying awake pays if work comes sooner than a sleep and a wake-up would
/// take, so patience grows after a short sleep and shrinks after a long one.
class idle_governor {
public:
  enum class step { spin, yield, sleep };

  /// `crowded`: the host's ranks outnumber its CPUs, so spinning keeps out the very rank that we wait for.
  idle_governor(idle_policy policy, bool crowded) noexcept : policy_{policy}, crowded_{crowded} {}

  [[nodiscard]] step next(duration idle_for) noexcept {
    switch (policy_) {
      case idle_policy::spin: return step::spin;
      case idle_policy::yield: return step::yield;
      case idle_policy::sleep: return step::sleep;
      case idle_policy::adaptive: break;
    }
    if (idle_for >= patience_) {
      if (stubborn_turns_ == 0 || idle_for > longest_stubborn_wait) return step::sleep;
      --stubborn_turns_;
      return step::yield;
    }
    return crowded_ || idle_for >= longest_spin ? step::yield : step::spin;
  }

  /// `idle_for` covers the sleep and the wait before it.
  void woke(duration idle_for) noexcept {
    patience_ = idle_for < most_patience() ? std::min(2 * std::max(patience_, idle_for), most_patience())
                                           : std::max(patience_ / 4, least_patience);
    // A hypervisor may put two virtual CPUs that wake each other on one real one, where each can answer only once the
    // other sleeps. Staying awake for a while has them parted. It is tried ever more rarely, since it may not help.
    stubborn_turns_ = 0;
    short_sleeps_ = idle_for < short_sleep ? short_sleeps_ + 1 : 0;
    if (!crowded_ && short_sleeps_ >= 16 && (std::has_single_bit(short_sleeps_) || short_sleeps_ % 4096 == 0))
      stubborn_turns_ = stubborn_yields;
  }

private:
  static constexpr duration longest_spin = std::chrono::microseconds{20};
  static constexpr duration short_sleep = std::chrono::milliseconds{2};
  static constexpr duration longest_stubborn_wait = std::chrono::milliseconds{10};
  /// Some tens of milliseconds.
  static constexpr std::size_t stubborn_yields = 100'000;
  static constexpr duration least_patience = std::chrono::microseconds{5};

  /// Yielding costs a crowd little, and its waits are longer, since each rank has to queue for a CPU.
  [[nodiscard]] duration most_patience() const noexcept { return std::chrono::microseconds{crowded_ ? 4000 : 500}; }

  idle_policy policy_;
  bool crowded_;
  std::size_t short_sleeps_ = 0;
  std::size_t stubborn_turns_ = 0;
  duration patience_ = std::chrono::microseconds{50};
};

}  // namespace comm::detail
