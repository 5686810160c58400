#include "actors/collective/collective_actor.hpp"

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/collective/arguments.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration check_interval = 50ms;
/// After a member's death, the time that calls have to use what it had sent.
constexpr duration last_chance = 1s;
/// How many ranks show their calls to one.
constexpr int comparers_children = 8;
constexpr std::size_t longest_text = 2048;
/// Teams that a peer may speak of before this rank has made them.
constexpr std::size_t most_early_notices = 4096;
/// Calls ahead of this rank's that are remembered for a team, beside a window of them for each rank.
constexpr std::size_t most_shown = 4096;

}  // namespace

collective_actor::collective_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker)
    : polling_actor{config, std::move(shared)}, worker_{std::move(worker)} {}

void collective_actor::handle(msg::start_collectives order) {
  tell(*worker_.actor, msg::subscribe{topic::collectives, recipient<peer_events>{*this}});
  mail_counter_ = std::move(order.mail_counter);
  own_id_ = order.own_id;
  if (order.world->context != late_world_context) return adopt(*order.world);
  team_state& world = teams_[late_world_context];
  world.members = order.world;
  world.revoked_from = world.announced_from = 0;
  world.reason = not_in_first_team();
}

void collective_actor::handle(msg::shut_down /*order*/) {
  mail_counter_ = {};
  posted_.clear();
  exit(exit_reason());
}

// Running

void collective_actor::handle(msg::begin_collective order) {
  auto* call = static_cast<collective_task*>(order.request->extra->work.get());
  const communicator& members = call->members();
  team_state& state = teams_[members.context];
  const std::uint64_t sequence = call->sequence = state.next();
  call->tag = tag_of(call->call, sequence);
  state.calls.push_back(call);
  if (!state.reason.ok()) announce(state, {});

  status fault = !call->refusal.ok() ? call->refusal : check_arguments(call->call, members.rank, members.size);
  if (fault.ok() && call->order) fault = offer_context(*call);
  if (!fault.ok()) revoke(state, sequence, call->explain(fault));
  while (!state.shown.empty() && state.shown.begin()->first == sequence)
    compare(state, *call, state.shown.extract(state.shown.begin()).mapped());

  if (const duration limit = call->request->timeout; limit != request_state::no_timeout)
    call->probe_timer = start_timer(limit / 2, [this, &state, sequence] {
      if (auto* same = state.find(sequence)) probe_ranks(state, *same);
    });
  give_turns(state);
}

void collective_actor::give_turns(team_state& state) {
  // Revoked calls that are not running end at once, and the running ones when their transfers have.
  const auto end_revoked = [&] {
    if (state.revoked_from == never) return;
    for (auto sequence = std::max(state.revoked_from, state.oldest); sequence < state.next(); ++sequence)
      if (auto* call = state.find(sequence); call != nullptr && (!call->work || call->work->idle())) end(state, *call);
  };
  end_revoked();
  while (state.blocker == nullptr && state.waiting < std::min(state.next(), state.oldest + state.window))
    if (auto* call = state.find(state.waiting++)) set_going(state, *call);
  end_revoked();
  if (!state.calls.empty()) return watch(state);
  if (state.revoked_from > state.oldest || state.members == nullptr) return;
  // What has been sent for the calls that failed would hold its credit for ever.
  tell(*worker_.actor, msg::discard_messages{state.members->context + 1});
  state.shown.clear();
}

void collective_actor::end(team_state& state, collective_task& call) {
  state.calls[call.sequence - state.oldest] = nullptr;
  for (; !state.calls.empty() && state.calls.front() == nullptr; ++state.oldest) state.calls.pop_front();
  cancel_timer(call.probe_timer);
  if (call.inner) cancel_timer(call.inner->timer);
  if (call.work) release_work(call);
  if (call.segment != nullptr) {
    call.segment->retract();
    withdraw_post(state, call);
  }
  if (state.blocker == &call) state.blocker = nullptr;
  status outcome = call.sequence >= state.revoked_from ? state.reason : status{};
  if (call.order && outcome.ok() && !call.orphaned())
    outcome = fulfil_order(state, call);
  else if (call.order)
    end_order(call.order->number, 0);
  finish(*call.request, std::move(outcome));
}

// Comparing

void collective_actor::watch(team_state& state) {
  if (!std::exchange(state.is_busy, true)) busy_.insert(state.members->context);
  if (!std::exchange(watching_, true)) start_timer(check_interval, [this] { check_ages(); });
}

void collective_actor::check_ages() {
  watching_ = false;
  for (const std::uint32_t context : std::exchange(busy_, {})) {
    team_state& state = teams_.at(context);
    state.is_busy = false;
    for (auto sequence = state.oldest; sequence < state.waiting; ++sequence) {
      auto* call = state.find(sequence);
      if (call == nullptr || call->age == collective_task::age_to_show) continue;
      if (++call->age != collective_task::age_to_show) {
        watch(state);
        continue;
      }
      show(*call, std::max(state.members->rank - 1, 0) / comparers_children, news::shown);
      // A round of the segment waits for all ranks. Each that is late has a neighbour to tell it.
      for (const int rank : call->awaited())
        if (call->segment == nullptr || std::ranges::count(state.flat->neighbours(), rank) != 0)
          notify(state.members->peer_of(rank), news::awaited, context, {.offset = sequence});
    }
  }
}

void collective_actor::probe_ranks(team_state& state, collective_task& call) {
  call.present.resize(state.members->size);
  call.present[state.members->rank] = true;
  for (int rank = 0; rank < state.members->size; ++rank) show(call, rank, news::probe);
}

void collective_actor::show(const collective_task& call, int rank, news what) {
  notify(call.members().peer_of(rank), what, call.members().context, {.offset = call.sequence, .size = call.tag},
         describe(call.call));
}

void collective_actor::compare(team_state& state, collective_task& call, const shown_call& theirs) {
  const communicator& members = *state.members;
  const int rank = members.rank_of(theirs.peer);
  if (rank < 0) return;
  if (theirs.tag != call.tag)
    return revoke(state, call.sequence,
                  {errc::mismatch, "the ranks disagree on collective " + std::to_string(call.sequence + 1) + ": " +
                                       name_in_team(members, members.rank) + " called " + describe(call.call) +
                                       ", but " + name_in_team(members, rank) + " called " + theirs.description});
  if (theirs.wants_answer) notify(theirs.peer, news::present, members.context, {.offset = call.sequence});
}

void collective_actor::notify(int peer, news what, std::uint32_t context, control_head head, std::string_view text) {
  if (peer == env().where.rank || turns().is_closing() || is_stopping_) return;
  head.kind = frame_kind::notice;
  head.small = static_cast<std::uint32_t>(topic::collectives);
  head.id = std::uint64_t{static_cast<std::uint16_t>(what)} << 32 | context;
  tell(*worker_.actor, msg::send_notice{peer, head, bytes_of_text(text.substr(0, longest_text))});
}

bool collective_actor::may_speak_of(int peer, std::uint32_t context) {
  if (const auto known = teams_.find(context); known != teams_.end())
    return known->second.members == nullptr || known->second.members->rank_of(peer) >= 0;
  if (early_notices_[peer] == most_early_notices) return false;
  ++early_notices_[teams_[context].early_notice_from.emplace(peer)];
  return true;
}

void collective_actor::handle(const msg::notice_arrived& notice) {
  const auto& [peer, head, body, handles] = notice;
  if (!worker_.peers->is_member(peer)) return;
  const auto context = static_cast<std::uint32_t>(head.id);
  const auto what = static_cast<news>(head.id >> 32);
  const std::uint64_t sequence = head.offset;
  // It has woken the loop, which is all that it is for.
  if (what == news::posted) return;
  if (!contexts_.admits(context)) {
    if (what == news::awaited) notify(peer, news::dropped, context, {.offset = sequence});
    return;
  }
  if (!may_speak_of(peer, context)) {
    const status lie{errc::protocol_error, "it spoke of teams that it is not in"};
    return tell(*worker_.actor, msg::drop_peer{peer, worker_.peers->describe_loss(peer, lie)});
  }
  team_state& state = teams_[context];
  collective_task* const call = state.find(sequence);
  std::string text = text_of(body.first(std::min(body.size(), longest_text)));
  switch (what) {
    case news::shown:
    case news::probe: {
      shown_call theirs{peer, head.size, std::move(text), what == news::probe};
      if (call != nullptr)
        compare(state, *call, theirs);
      else if (sequence >= state.next())
        state.shown.emplace(sequence, std::move(theirs));
      else if (theirs.wants_answer)
        notify(peer, news::present, context, {.offset = sequence});
      if (state.shown.size() > most_shown + widest_window * worker_.peers->member_count())
        state.shown.erase(--state.shown.end());
      break;
    }
    case news::present:
      if (call != nullptr && !call->present.empty() && state.members->rank_of(peer) >= 0)
        call->present[state.members->rank_of(peer)] = true;
      break;
    case news::awaited:
      state.expected = std::max(state.expected, sequence + 1);
      state.awaited_by[peer] = std::max(state.awaited_by[peer], sequence);
      // The ranks that would have passed the revocation on may have dropped the team.
      if (state.members != nullptr && sequence >= state.revoked_from) notify_revoked(peer, state);
      refuse_expected();
      break;
    case news::posted: break;
    case news::dropped:
      if (call != nullptr) on_dropped(peer, context, sequence);
      break;
    case news::revoked: {
      const bool is_failure = head.code != errc::ok && head.code <= last_errc;
      const int lost = head.size < std::uint64_t{max_job_size} ? static_cast<int>(head.size) : -1;
      revoke(state, sequence, {is_failure ? head.code : errc::protocol_error, std::move(text), lost});
      break;
    }
  }
  give_turns(state);
}

// Failing

void collective_actor::handle(msg::interrupt_request order) {
  const request_state* request = dispatcher::find(order.which);
  if (request == nullptr) return;
  const auto& call = static_cast<const collective_task&>(*request->extra->work);
  team_state& state = teams_.at(call.members().context);
  revoke(state, call.sequence, order.why == errc::closed ? exit_reason() : call.explain_interruption(order.why));
  give_turns(state);
}

void collective_actor::handle(const msg::peer_lost& loss) {
  const int peer = loss.peer;
  const status& reason = loss.reason;
  if (!worker_.peers->is_member(peer)) return;
  lost_.emplace(peer, reason);
  for (auto& [context, state] : teams_)
    if (state.members != nullptr && state.members->rank_of(peer) >= 0) on_member_failed(state, reason);
}

void collective_actor::handle(msg::rank_finished /*news*/) {
  root_ended_ = true;
  refuse_expected();
}

void collective_actor::refuse_expected() {
  const auto is_behind = [](const team_state& state) {
    return state.members != nullptr && state.next() < std::min(state.expected, state.revoked_from);
  };
  if (!root_ended_ || refusing_ ||
      std::ranges::none_of(
          teams_, is_behind, [](auto& each) -> auto& { return each.second; }))
    return;
  refusing_ = true;
  start_timer(last_call, [this, is_behind] {
    refusing_ = false;
    if (compat::running_actors(env().system()) != 0) return refuse_expected();
    for (auto& [context, state] : teams_) {
      if (!is_behind(state)) continue;
      revoke(state, state.next(),
             {errc::mismatch, name_in_team(*state.members, state.members->rank) +
                                  " has finished without calling collective " + std::to_string(state.next() + 1)});
      give_turns(state);
    }
  });
}

void collective_actor::on_member_failed(team_state& state, const status& reason) {
  // The lost rank cannot have completed a call that this one has not made.
  if (state.next() != 0) {
    revoke(state, state.next(), reason);
  } else if (state.revoked_from != 0) {
    // It is announced with the first call, so that a job without collectives makes no connections for it.
    state.revoked_from = 0;
    state.reason = reason;
  }
  fail_if_hopeless(state);
  give_turns(state);
  if (state.calls.empty()) return;
  start_timer(last_chance, [this, context = state.members->context, reason] {
    const auto same = teams_.find(context);
    if (same == teams_.end() || same->second.calls.empty()) return;
    revoke(same->second, same->second.oldest, reason);
    give_turns(same->second);
  });
}

void collective_actor::revoke(team_state& state, std::uint64_t from, const status& reason) {
  if (from >= state.revoked_from) return;
  const std::uint64_t until = std::min(std::exchange(state.revoked_from, from), state.next());
  state.reason = reason;
  // Send the revocation to every rank that got data from us. It arrives after the data, so they can discard that.
  std::vector<int> addressed;
  for (auto sequence = std::max(from, state.oldest); sequence < until; ++sequence) {
    const auto* call = state.find(sequence);
    if (call == nullptr || !call->work) continue;
    call->work->stop();
    std::ranges::copy(call->work->addressed(), std::back_inserter(addressed));
  }
  if (state.members != nullptr) announce(state, std::move(addressed));
  // The call that made such a team may have failed on some of its members, who will then never call on it.
  for (auto made = state.children.lower_bound(from); made != state.children.end(); ++made) {
    revoke(*made->second, 0, reason);
    give_turns(*made->second);
  }
}

void collective_actor::announce(team_state& state, std::vector<int> ranks) {
  if (std::exchange(state.announced_from, state.revoked_from) == state.revoked_from) return;
  const communicator& members = *state.members;
  for (int distance = 1; distance < members.size; distance *= 2)
    for (const int step : {distance, members.size - distance}) ranks.push_back((members.rank + step) % members.size);
  for (const auto& [peer, sequence] : state.awaited_by)
    if (sequence >= state.revoked_from && members.rank_of(peer) >= 0) ranks.push_back(members.rank_of(peer));
  for (const int rank : std::set(ranks.begin(), ranks.end())) notify_revoked(members.peer_of(rank), state);
}

void collective_actor::notify_revoked(int peer, const team_state& state) {
  notify(peer, news::revoked, state.members->context,
         {.code = state.reason.code(),
          .offset = state.revoked_from,
          .size = static_cast<std::uint64_t>(state.reason.rank())},
         state.reason.message());
}

}  // namespace comm::detail
