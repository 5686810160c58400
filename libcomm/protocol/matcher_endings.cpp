// What the matcher does when a peer, a team, an actor or the worker ends.
#include <algorithm>

#include "libcomm/protocol/matcher.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {

status matcher::unsent(const request_state& request, const std::string& who) {
  return {errc::mismatch, who + " finished without sending tag " + std::to_string(request.result.tag)};
}

status matcher::why_hopeless(const request_state& request, const source* from) const {
  if (from != nullptr) {
    // Collectives have a rule of their own for a rank that has finished.
    if (from->lost.ok() && from->has_finished && pool_of(request.context) == 0)
      return unsent(request, port_.name_of(from->peer) + " has");
    return from->lost;
  }
  if (!request.survives_deaths && request.members->size != 0)
    for (const int peer : lost_members_)
      if (request.members->rank_of(peer) >= 0) return sources_.find(peer)->lost;
  return {};
}

void matcher::fail_posted(int peer, const std::function<status(const request_state&)>& reason) {
  std::vector<request_state*> posted;
  indexed_.collect(peer, posted);
  std::ranges::sort(posted, {}, &request_state::key);
  for (auto& each : peer == any_source ? any_posted_ : sources_.find(peer)->posted) posted.push_back(&each);
  for (auto* each : posted)
    if (const status failure = reason(*each); !failure.ok()) fail(*each, failure);
}

void matcher::refuse(source& from, const message& arrival, errc answer) {
  refund(from, arrival.context, arrival.cost);
  if (arrival.ref.id != 0 && arrival.lost.ok())
    port_.send(from.peer, {.kind = frame_kind::taken, .code = answer, .id = arrival.ref.id});
}

void matcher::discard(message& known, errc answer) {
  source& from = *sources_.find(known.peer);
  refuse(from, *take(known, from), answer);
  forget_if_done(from);
}

// Peers

void matcher::on_peer_lost(int peer, const status& reason, bool is_member) {
  source& gone = source_of(peer);
  gone.lost = reason;
  starved_.erase(peer);
  for (auto& credit : gone.pools) {
    credit.starved = false;
    overdraft_ -= std::exchange(credit.overdraft, 0);
  }
  std::size_t cost = 0;
  for (auto* list : {&gone.unexpected.waiting, &gone.unexpected.claimed})
    for (auto& each : *list) {
      if (!each.whole && each.lost.ok()) each.lost = reason;
      cost += each.cost;
    }
  fail_posted(peer, [&](const request_state&) { return reason; });
  if (is_member) {
    has_endings_ = true;
    lost_members_.push_back(peer);
    return fail_posted(any_source, [this](const request_state& request) { return why_hopeless(request, nullptr); });
  }
  if (gone.unexpected.empty()) return sources_.erase(peer);
  has_endings_ = true;
  departed_cost_ += cost;
  departed_.emplace(gone.departure = ++last_order_, departed_peer{peer, after(port_.now(), config_.stall_timeout)});
  trim_departed();
}

void matcher::forget_if_done(source& from) {
  if (from.departure == 0 || !from.unexpected.empty()) return;
  departed_.erase(from.departure);
  sources_.erase(from.peer);
}

void matcher::trim_departed() {
  while (departed_cost_ > config_.tag_budget && !is_timing_departed_) {
    const auto [peer, due] = departed_.begin()->second;
    if (const duration left = due - port_.now(); left > duration{}) {
      is_timing_departed_ = true;
      return port_.run_after(left, [this] {
        is_timing_departed_ = false;
        trim_departed();
      });
    }
    if (!std::exchange(has_dropped_departed_, true))
      port_.log().warning("the messages that " + port_.name_of(peer) + " left are dropped: no receive took them in " +
                          format_duration(config_.stall_timeout) + ", and peers that have gone have left over " +
                          format_size(config_.tag_budget) +
                          " (see COMM_STALL_TIMEOUT and COMM_TAG_BUDGET; this is said only once)");
    while (source* gone = sources_.find(peer)) {
      auto& [waiting, claimed] = gone->unexpected;
      discard(waiting.empty() ? claimed.front() : waiting.front(), errc::ok);
    }
  }
}

void matcher::on_peer_finished(int peer) {
  source& from = source_of(peer);
  from.has_finished = has_endings_ = true;
  fail_posted(peer, [&](const request_state& request) { return why_hopeless(request, &from); });
}

int matcher::first_unfinished(const communicator& members) const {
  for (int rank = 0; rank < members.size; ++rank) {
    const source* other = sources_.find(members.peer_of(rank));
    if (rank != members.rank && (other == nullptr || (!other->has_finished && other->lost.ok())))
      return members.peer_of(rank);
  }
  return -1;
}

// Teams, actors and the worker

void matcher::discard_context(std::uint32_t context, errc answer) {
  for (auto* each : unexpected_.of_context(context)) discard(*each, answer);
}

void matcher::end_team(std::uint64_t call, std::uint32_t made) {
  for (const std::uint32_t context : contexts_.end_call(call, made)) close_team(context);
}

void matcher::close_team(std::uint32_t context) {
  contexts_.close(context);
  discard_context(context, errc::closed);
  discard_context(context + 1, errc::closed);
}

void matcher::on_claimant_ended(const void* claimant) {
  auto claims = unexpected_.disown_claims(claimant);
  if (claims.empty()) return;
  port_.run_after(config_.stall_timeout, [this, claims = std::move(claims)] {
    for (const std::uint64_t number : claims)
      if (auto* unused = unexpected_.find_claimed(number)) discard(*unused, errc::withdrawn);
  });
}

void matcher::stop_receiving() {
  is_receiving_ = false;
  for (auto* each : unexpected_.all())
    if (pool_of(each->context) == 0) discard(*each, errc::mismatch);
}

void matcher::close(const status& reason) {
  const auto always = [&](const request_state&) { return reason; };
  fail_posted(any_source, always);
  for (const auto& [peer, each] : sources_) fail_posted(peer, always);
}

}  // namespace comm::detail
