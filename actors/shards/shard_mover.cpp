#include "actors/shards/shard_mover.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration poll_interval = 1ms;
/// How long a shard stays frozen for an actor that waits, and how long it then serves.
constexpr duration longest_freeze = 20ms;
constexpr duration rest = 80ms;

}  // namespace

void shard_mover::on_entry() {
  for (shard_id shard = 0; shard < shard_count; ++shard) {
    if (!port_.owns(shard))
      handovers_.erase(shard);
    else if (port_.place_of(shard).holders != copies_.wanted(shard) || copies_.has_learners(shard))
      wake(shard);
  }
}

void shard_mover::wake(shard_id shard) {
  due_.insert(shard);
  run_after({});
}

void shard_mover::on_placed() {
  due_.merge(std::exchange(placing_, {}));
  due_.merge(std::exchange(ready_, {}));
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
  for (const auto& [shard, state] : handovers_) due_.insert(shard);
  while (!uncopied_.empty()) {
    const shard_id next = *uncopied_.begin();
    if (port_.owns(next) && !placing_.contains(next) && !copies_.adjust_followers(next)) break;
    uncopied_.erase(next);
  }
  const bool can_submit = placing_.empty();
  byte_writer moves;
  for (const shard_id shard : std::exchange(due_, {})) {
    if (!port_.owns(shard) || placing_.contains(shard)) continue;
    const auto to = advance(shard);
    if (!to) continue;
    (can_submit ? placing_ : ready_).insert(shard);
    if (can_submit) moves.put(shard_move{shard, *to});
  }
  if (!moves.view().empty()) port_.submit(command_kind::place, moves.take(), ticket);
  if (!handovers_.empty()) run_after(poll_interval);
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
  handover& state = handovers_.try_emplace(shard, handover{now, now}).first->second;
  if (now < state.resting_until) return false;
  const key_host::drained result = host_.drain(shard, now - state.began);
  if (result == key_host::drained::stuck && now - state.frozen_at >= longest_freeze) {
    state.frozen_at = state.resting_until = now + rest;
    host_.thaw(shard);
  }
  return result == key_host::drained::done && copies_.is_settled(shard) && copies_.is_level(shard);
}

void shard_mover::call_off(shard_id shard) {
  if (handovers_.erase(shard) != 0) host_.thaw(shard);
}

}  // namespace comm::detail
