#include "transports/shm/ring_budget.hpp"

namespace comm::detail::shm {
namespace {

/// Moving memory between rings costs page faults, so a ring first has to carry this many times its capacity.
constexpr std::size_t laps_to_earn_memory = 16;
/// A ring gives its memory up only to one with this many times its traffic, so that equals do not take turns.
constexpr std::size_t busier_by = 8;

}  // namespace

void ring_budget::widen_for(std::size_t size, ring_writer& needy, peer_map<connection>& all) noexcept {
  if (!needy.reaches_end_of_window(size)) return;
  if (double_window(needy) || needy.traffic() < laps_to_earn_memory * needy.capacity()) return;
  take_from_quiet_rings(needy, all);
  while (needy.is_narrow() && double_window(needy)) continue;
  for (auto& [peer, each] : all) each.out.reset_traffic();
}

void ring_budget::release(const ring_writer& gone) noexcept {
  if (gone) left_ += gone.window() - ring::least_capacity;
}

bool ring_budget::double_window(ring_writer& needy) noexcept {
  if (left_ < needy.window()) return false;
  left_ -= needy.window();
  needy.double_window();
  return true;
}

void ring_budget::take_from_quiet_rings(const ring_writer& needy, peer_map<connection>& all) noexcept {
  for (auto& [peer, each] : all) {
    if (left_ >= needy.capacity() - needy.window()) return;
    if (each.out && each.out.traffic() < needy.traffic() / busier_by) left_ += each.out.shrink_if_empty();
  }
}

}  // namespace comm::detail::shm
