// How transfers end early, without the provider touching their memory afterwards.
#include <algorithm>
#include <atomic>

#include "transports/ofi/transfers.hpp"

namespace comm::detail::ofi {
namespace {

/// A NIC ends what was posted well within this, which saves connecting to every peer again.
constexpr duration time_to_leave_memory = std::chrono::milliseconds{50};

}  // namespace

void transfer_engine::give_up(std::uint64_t id) {
  const auto found = by_transfer_id_.find(id);
  if (found == by_transfer_id_.end()) return;
  const auto which = found->second;
  // A write that has been posted may still land, and its end is what a withdrawal waits for.
  if (which->second.way == direction::get || !which->second.is_moving())
    cancel(which, {errc::cancelled, "it was given up"});
}

void transfer_engine::abandon(int peer, const status& reason) {
  const auto found = targets_.find(peer);
  if (found == targets_.end()) return;
  for (const auto& jobs = found->second.jobs; !jobs.empty();) cancel(jobs_.find(*jobs.begin()), reason);
}

void transfer_engine::forget(int peer, const status& reason) {
  abandon(peer, reason);
  targets_.erase(peer);
  waiting_.erase(peer);
}

void transfer_engine::cancel(job_map::iterator which, const status& reason) {
  job& current = which->second;
  if (!current.is_direct || !current.is_moving()) return end(which, reason);
  unlist(which);
  current.is_cancelled = true;
  current.failure = reason;
  lane& from = *lane_of(current.way);
  if (from.cancelled_jobs++ == 0) from.deadline = context_.host.now() + time_to_leave_memory;
}

bool transfer_engine::is_overdue(direction way) {
  const auto& from = lane_of(way);
  return from && from->cancelled_jobs != 0 && context_.host.now() >= from->deadline;
}

void transfer_engine::replace_if_overdue(direction way) {
  if (!is_overdue(way)) return;
  // A write that is cut off could land after its repetition, and after later puts. So those to other peers end first.
  const auto is_live_write = [](const auto& each) {
    return each.second.way == direction::put && each.second.is_moving() && !each.second.is_cancelled;
  };
  if (way == direction::put && std::ranges::any_of(jobs_, is_live_write)) return;

  for (const fragment& piece : lane_of(way)->pool.all())
    if (const auto which = jobs_.find(piece.transfer); piece.to && which != jobs_.end())
      which->second.posted_bytes = std::min(which->second.posted_bytes, piece.offset);
  close_lane(way);
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto which = next++;
    job& current = which->second;
    if (current.way != way) continue;
    current.in_flight = 0;
    if (current.now == stage::move && !current.failure.ok()) current.now = stage::check_after;
    if (current.is_cancelled)
      end(which, current.failure);
    else
      resume(which);
  }
  for (auto& [number, peer] : targets_) peer.fragments_held[static_cast<std::size_t>(way)] = 0;
  lane_of(way).reset();
}

void transfer_engine::close_lane(direction way) {
  if (fabric_.binds_regions())
    for (auto& [number, each] : jobs_)
      if (each.way == way) each.local = nullptr;
  if (lane_of(way)) lane_of(way)->port.stop();
}

void transfer_engine::outwait_reads() {
  auto& from = lane_of(direction::get);
  // A smaller answer comes in one packet.
  const auto may_be_midway = [](const fragment& piece) { return piece.to && piece.size > 512; };
  const auto deadline = std::chrono::steady_clock::now() + time_to_leave_memory;
  while (std::ranges::any_of(from->pool.all(), may_be_midway)) {
    if (std::chrono::steady_clock::now() >= deadline) {
      // It stays open for good. Nothing makes progress on it, and its reads go to its own fragments.
      from->port.drop_descriptor();
      static std::atomic<lane*> last_left_open{nullptr};
      from->left_open_before = last_left_open.exchange(from.get());
      static_cast<void>(from.release());
      return;
    }
    for (const queue_entry& result : from->port.read())
      if (result.context != nullptr) from->pool.give_back(*static_cast<fragment*>(result.context));
  }
}

void transfer_engine::stop() {
  if (lane_of(direction::get) && !fabric_.can_cut_off_reads()) outwait_reads();
  for (const direction way : {direction::get, direction::put}) close_lane(way);
  lanes_ = {};
  by_transfer_id_.clear();
  jobs_.clear();
  targets_.clear();
  waiting_.clear();
}

}  // namespace comm::detail::ofi
