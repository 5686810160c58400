#include "libcomm/reactor/idle_governor.hpp"

#include <bit>

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration least_patience = 5us;
constexpr duration short_sleep = 2ms;
/// Fewer in a row are a handshake or the like, and no sign of steady traffic.
constexpr std::size_t short_sleeps_to_grow = 4;
/// These take some tens of milliseconds.
constexpr std::size_t stubborn_yields = 100'000;
constexpr duration shortest_slice = 1ms;
constexpr duration longest_slice = 4ms;
/// The time that a yield may lose to each other rank on its CPU before it counts as slow.
constexpr duration turn_of_a_rank = 200us;
constexpr int most_ban_factor = 256;

}  // namespace

idle_governor::idle_governor(idle_policy policy, int ranks_per_cpu) noexcept
    : policy_{policy},
      crowded_{ranks_per_cpu > 1},
      slow_yield_{shortest_slice + (ranks_per_cpu - 1) * turn_of_a_rank} {}

void idle_governor::ban_yields(time_point from, time_point to) noexcept {
  const duration lost = std::min(to - from, longest_slice);
  ban_factor_ = from - no_yields_until_ < 2 * lost ? std::min(4 * ban_factor_, most_ban_factor) : 1;
  no_yields_until_ = to + ban_factor_ * lost;
}

void idle_governor::woke(duration idle_for) noexcept {
  // Wait longer when ranks outnumber CPUs. Yielding is cheap there, and replies are slower as each rank queues for a
  // CPU.
  const duration most_patience = crowded_ ? 4000us : 200us;
  short_sleeps_ = idle_for < short_sleep ? short_sleeps_ + 1 : 0;
  if (idle_for >= most_patience)
    patience_ = std::max(patience_ / 4, least_patience);
  else if (crowded_ || short_sleeps_ >= short_sleeps_to_grow)
    patience_ = std::min(2 * std::max(patience_, idle_for), most_patience);
  // After many short sleeps, stay awake for a while. A hypervisor may run two virtual CPUs that wake each other on one
  // core, where each runs only while the other sleeps. Keeping both busy makes it separate them. This may not help, so
  // the attempts back off.
  stubborn_turns_ = 0;
  if (!crowded_ && short_sleeps_ >= 16 && (std::has_single_bit(short_sleeps_) || short_sleeps_ % 4096 == 0))
    stubborn_turns_ = stubborn_yields;
}

}  // namespace comm::detail
