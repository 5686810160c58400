#include "actors/shards/shard_mover.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration shortest_pause = 1ms;
constexpr duration longest_pause = 64ms;
/// How long a shard stays frozen for an actor that waits, and how long it then serves.
constexpr duration longest_freeze = 20ms;
constexpr duration rest = 80ms;

}  // namespace

void shard_mover::on_entry(const shard_set& changed) {
  changed.for_each([this](shard_id shard) {
    if (!port_.owns(shard))
      handing_over_.erase(shard);
    else if (port_.place_of(shard).holders != copies_.wanted(shard) || copies_.has_learners(shard))
      wake(shard);
  });
}

void shard_mover::wake(shard_id shard) {
  due_.insert(shard);
  pause_ = {};
  run_after({});
}

void shard_mover::on_placed() {
  due_.merge(std::exchange(placing_, {}));
  due_.merge(std::exchange(ready_, {}));
  pause_ = {};
  run();
}

void shard_mover::run_after(duration delay) {
  const time_point when = after(port_.now(), delay);
  if (when >= next_run_) return;
  next_run_ = when;
  port_.run_after(delay, [this, when] {
    if (next_run_ != when) return;
    next_run_ = time_point::max();
    run();
  });
}

void shard_mover::run() {
  if (port_.is_ending()) return;
  due_.merge(handing_over_);
  for (shard_id next = uncopied_.next(0); next != shard_count; next = uncopied_.next(next)) {
    if (port_.owns(next) && !placing_.contains(next) && !copies_.adjust_followers(next)) break;
    uncopied_.erase(next);
  }
  const bool can_submit = placing_.empty();
  byte_writer moves;
  std::exchange(due_, {}).for_each([&](shard_id shard) {
    if (!port_.owns(shard) || placing_.contains(shard)) return;
    const auto to = advance(shard);
    if (!to) return;
    (can_submit ? placing_ : ready_).insert(shard);
    if (can_submit) moves.put(shard_move{shard, *to});
  });
  if (!moves.view().empty()) port_.submit(command_kind::place, moves.take(), ticket);
  pause_ = std::clamp<duration>(2 * pause_, shortest_pause, longest_pause);
  if (!handing_over_.empty()) run_after(pause_);
}

std::optional<shard_holders> shard_mover::advance(shard_id shard) {
  if (!copies_.adjust_followers(shard)) uncopied_.insert(shard);
  const member_id self = port_.self();
  const shard_holders now = port_.place_of(shard).holders;
  const shard_holders wanted = copies_.wanted(shard);
  const bool are_ready =
      copies_.has_copy(shard, wanted.owner) && (wanted.backup == no_member || copies_.has_copy(shard, wanted.backup));
  // Answers wait for a backup, and a handover for the answers.
  const bool needs_backup_first = wanted.owner != self && now.backup == no_member;
  if (wanted.owner == self || !are_ready || needs_backup_first) call_off(shard);
  if (needs_backup_first)
    return copies_.has_copy(shard, wanted.owner) ? std::optional{shard_holders{self, wanted.owner}} : std::nullopt;
  if (now == wanted || !are_ready || (wanted.owner != self && !drain(shard))) return std::nullopt;
  return wanted;
}

bool shard_mover::drain(shard_id shard) {
  const time_point now = port_.now();
  handover& state = handovers_[shard];
  if (!handing_over_.contains(shard)) state = {now, now};
  handing_over_.insert(shard);
  const key_host::drained result =
      now < state.resting_until ? key_host::drained::working : host_.drain(shard, now - state.began);
  if (result != key_host::drained::done) pause_ = {};
  if (result == key_host::drained::stuck && now - state.frozen_at >= longest_freeze) {
    state.frozen_at = state.resting_until = now + rest;
    host_.thaw(shard);
  }
  return result == key_host::drained::done && copies_.is_settled(shard) && copies_.is_level(shard);
}

void shard_mover::call_off(shard_id shard) {
  if (!handing_over_.contains(shard)) return;
  handing_over_.erase(shard);
  host_.thaw(shard);
}

}  // namespace comm::detail
