#include "actors/collective/collective_actor.hpp"

#include <algorithm>

#include "actors/job/member.hpp"
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/worker_actor.hpp"
#include "libcomm/collective/arguments.hpp"
#include "libcomm/collective/plan.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// A team's calls take turns, or later ones could use up the credit that an earlier one needs.
constexpr std::size_t widest_window = 16;
constexpr std::size_t credit_per_call = std::size_t{256} << 10;

/// A call is shown to rank 0 when two looks have found it running.
constexpr duration look_interval = 50ms;
constexpr int age_to_show = 2;
/// After a member's death, the time that calls have to use what it had sent.
constexpr duration last_chance = 1s;
/// The time that a rank has, after its root's end, to make a call that others wait for.
constexpr duration last_call = 250ms;
constexpr std::size_t longest_text = 2048;
/// The contexts below it are the worker's and the world's.
constexpr std::uint64_t first_context = 4;
/// Teams that a peer may speak of before this rank has made them.
constexpr std::size_t most_foretold = 4096;
/// Calls ahead of this rank's that are remembered for a team, beside a window of them for each rank.
constexpr std::size_t most_shown = 4096;

}  // namespace

collective_actor::collective_actor(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)}, node_{*owner} {}

void collective_actor::start(const communicator* world, std::vector<bool> crowded) {
  crowded_ = std::move(crowded);
  adopt(*world);
  const actor_ref self{*this};
  tell<&worker_actor::listen>(node_.worker(), topic::collectives,
                              [self](int peer, const control_head& head, bytes_view body) {
                                tell<&collective_actor::on_notice>(*self, peer, head, body);
                              });
  tell<&worker_actor::on_each_loss>(node_.worker(), [self](int peer, const status& reason) {
    tell<&collective_actor::on_loss>(*self, peer, reason);
  });
}

// Running

void collective_actor::begin(collective_task* call) {
  const communicator& members = call->members();
  team_state& state = teams_[members.context];
  const std::uint64_t sequence = call->sequence = state.next();
  call->tag = tag_of(call->call, sequence);
  state.calls.push_back(call);
  if (!state.reason.ok()) announce(state, {});

  status fault = check_arguments(call->call, members.rank, members.size);
  if (fault.ok() && call->order) fault = offer_context(*call);
  if (!fault.ok()) revoke(state, sequence, call->explain(fault));
  while (!state.shown.empty() && state.shown.begin()->first == sequence)
    compare(state, *call, state.shown.extract(state.shown.begin()).mapped());

  if (const duration limit = call->request->timeout; limit != request_state::no_timeout)
    call->roll_call = perform_after(limit / 2, [this, &state, sequence] {
      if (auto* same = state.find(sequence)) call_roll(state, *same);
    });
  give_turns(state);
}

void collective_actor::give_turns(team_state& state) {
  // Revoked calls that are not running end at once, and the running ones when their transfers have.
  for (auto sequence = std::max(state.revoked_from, state.oldest); sequence < state.next(); ++sequence)
    if (auto* call = state.find(sequence); call != nullptr && (!call->work || call->work->idle())) end(state, *call);
  while (state.waiting < std::min(state.next(), state.oldest + state.window))
    if (auto* call = state.find(state.waiting++)) set_going(state, *call);
  if (!state.calls.empty()) return watch();
  if (state.revoked_from > state.oldest || state.members == nullptr) return;
  // What has been sent for the calls that failed would hold its credit for ever.
  const std::function<bool(std::uint32_t, std::uint64_t)> is_stray =
      [own = state.members->context + 1](std::uint32_t context, std::uint64_t) { return context == own; };
  tell<&worker_actor::discard_messages>(node_.worker(), is_stray);
  state.shown.clear();
}

void collective_actor::set_going(team_state& state, collective_task& call) {
  if (call.sequence >= state.revoked_from) return end(state, call);
  const communicator& members = *state.members;
  if (!state.ranks) {
    std::vector<std::uint64_t> hosts;
    bool crowded = false;
    for (int rank = 0; rank < members.size; ++rank) {
      hosts.push_back(node_.peers().address_of(members.peer_of(rank))->host);
      crowded |= crowded_[members.peer_of(rank)];
    }
    state.ranks.emplace(members.rank, hosts, crowded);
  }
  if (spare_.empty()) spare_.push_back(std::make_unique<execution>());
  call.work = std::move(spare_.back());
  spare_.pop_back();
  const bool borrows = !call.order && !(call.call.input.empty() && call.call.output.empty());
  call.work->begin(call, members, call.call, call.tag, borrows ? call.request->owner : nullptr);
  try {
    plan_collective(call.work->steps(), call.call, *state.ranks);
  } catch (const error& problem) {
    revoke(state, call.sequence, call.explain(problem.status()));
  }
  advance(state, call);
}

void collective_actor::on_transferred(collective_task* call, std::size_t transfer, const status& outcome,
                                      std::size_t size) {
  team_state& state = teams_[call->members().context];
  call->work->on_transferred(transfer, outcome, size);
  // It may wait for other ranks now, which have yet to hear of that.
  if (call->age == age_to_show) call->age = 0;
  advance(state, *call);
  give_turns(state);
}

void collective_actor::advance(team_state& state, collective_task& call) {
  call.work->advance();
  if (const status& failure = call.work->failure(); !failure.ok() && call.sequence < state.revoked_from) {
    // A peer withdraws only what belongs to a revoked call, and its reason is on the way.
    if (failure.code() == errc::withdrawn) return;
    revoke(state, call.sequence, call.explain(failure));
  }
  if (call.work->idle()) end(state, call);
}

void collective_actor::end(team_state& state, collective_task& call) {
  state.calls[call.sequence - state.oldest] = nullptr;
  for (; !state.calls.empty() && state.calls.front() == nullptr; ++state.oldest) state.calls.pop_front();
  home().cancel(call.roll_call);
  if (call.work) {
    call.work->clear();
    spare_.push_back(std::move(call.work));
  }
  if (call.sequence >= state.revoked_from) return finish(*call.request, state.reason);
  finish(*call.request, call.order && !call.orphaned() ? fulfil_order(state, call) : status{});
}

// New teams

status collective_actor::offer_context(collective_task& call) {
  // Each rank of the job has numbers of its own, so no two teams can get the same, whatever runs at the same time.
  const std::uint64_t context = first_context + 2 * (contexts_offered_++ * node_.where().size + node_.where().rank);
  if (context >= std::numeric_limits<std::uint32_t>::max())
    return {errc::exhausted, "it has made " + std::to_string(contexts_offered_ - 1) + " teams, and can make no more"};
  call.order->ballots[call.members().rank].context = static_cast<std::uint32_t>(context);
  return {};
}

status collective_actor::fulfil_order(team_state& parent, const collective_task& call) {
  *call.order->result = {};
  auto elected = call.elected();
  if (!elected) return {};
  const std::uint32_t context = elected->context;
  if (context < first_context || context % 2 != 0 || teams_[context].members != nullptr)
    return call.explain({errc::protocol_error, "rank " + std::to_string(elected->peer_of(0)) +
                                                   " of the job gave the new team a number that is not free"});
  const communicator& members = node_.add_scope(std::move(*elected));
  adopt(members);
  parent.offspring[call.sequence] = &teams_[members.context];
  *call.order->result = team_access::make(members);
  return {};
}

void collective_actor::adopt(const communicator& members) {
  team_state& state = teams_[members.context];
  state.members = &members;
  if (state.foretold_by) --foretold_[*state.foretold_by];
  // The same on all members, or one that runs ahead would fill the budget of one that does not.
  std::uint64_t budget = never;
  for (int rank = 0; rank < members.size; ++rank)
    budget = std::min(budget, node_.peers().address_of(members.peer_of(rank))->tag_budget);
  state.window = std::clamp<std::size_t>(budget / credit_per_call, 1, widest_window);
  if (!state.reason.ok()) announce(state, {});
  for (const auto& [peer, reason] : lost_)
    if (members.rank_of(peer) >= 0) mourn(state, reason);
}

// Comparing

void collective_actor::watch() {
  if (std::exchange(watching_, true)) return;
  perform_after(look_interval, [this] {
    watching_ = false;
    for (auto& [context, state] : teams_)
      for (auto sequence = state.oldest; sequence < state.waiting; ++sequence) {
        auto* call = state.find(sequence);
        if (call == nullptr || call->age == age_to_show) continue;
        if (++call->age != age_to_show) {
          watch();
          continue;
        }
        show(*call, 0, news::shown);
        for (const int rank : call->work->awaited())
          notify(state.members->peer_of(rank), news::awaited, *state.members, {.offset = sequence});
      }
  });
}

void collective_actor::call_roll(team_state& state, collective_task& call) {
  call.present.resize(state.members->size);
  call.present[state.members->rank] = true;
  for (int rank = 0; rank < state.members->size; ++rank) show(call, rank, news::roll_call);
}

void collective_actor::show(const collective_task& call, int rank, news what) {
  notify(call.members().peer_of(rank), what, call.members(), {.offset = call.sequence, .size = call.tag},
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
  if (theirs.wants_answer) notify(theirs.peer, news::present, members, {.offset = call.sequence});
}

void collective_actor::notify(int peer, news what, const communicator& members, control_head head,
                              std::string_view text) {
  if (peer == node_.where().rank || !node_.is_open() || node_.rank->keeper().is_stopping()) return;
  head.kind = frame_kind::notice;
  head.small = static_cast<std::uint32_t>(topic::collectives);
  head.id = std::uint64_t{static_cast<std::uint16_t>(what)} << 32 | members.context;
  tell<&endpoint_actor::send_control>(node_.endpoint(peer), head, bytes_of_text(text.substr(0, longest_text)));
}

bool collective_actor::may_speak_of(int peer, std::uint32_t context) {
  if (const auto known = teams_.find(context); known != teams_.end())
    return known->second.members == nullptr || known->second.members->rank_of(peer) >= 0;
  if (foretold_[peer] == most_foretold) return false;
  ++foretold_[teams_[context].foretold_by.emplace(peer)];
  return true;
}

void collective_actor::on_notice(int peer, const control_head& head, bytes_view body) {
  if (!node_.peers().is_member(peer)) return;
  if (!may_speak_of(peer, static_cast<std::uint32_t>(head.id)))
    return tell<&endpoint_actor::abort>(
        node_.endpoint(peer),
        node_.peers().describe_loss(peer, {errc::protocol_error, "it spoke of teams that it is not in"}));
  team_state& state = teams_[static_cast<std::uint32_t>(head.id)];
  const std::uint64_t sequence = head.offset;
  collective_task* const call = state.find(sequence);
  std::string text = text_of(body.first(std::min(body.size(), longest_text)));
  switch (const auto what = static_cast<news>(head.id >> 32)) {
    case news::shown:
    case news::roll_call: {
      shown_call theirs{peer, head.size, std::move(text), what == news::roll_call};
      if (call != nullptr)
        compare(state, *call, theirs);
      else if (sequence >= state.next())
        state.shown.emplace(sequence, std::move(theirs));
      else if (theirs.wants_answer)
        notify(peer, news::present, *state.members, {.offset = sequence});
      if (state.shown.size() > most_shown + widest_window * node_.where().size) state.shown.erase(--state.shown.end());
      break;
    }
    case news::present:
      if (call != nullptr && !call->present.empty() && state.members->rank_of(peer) >= 0)
        call->present[state.members->rank_of(peer)] = true;
      break;
    case news::awaited:
      state.expected = std::max(state.expected, sequence + 1);
      refuse_expected();
      break;
    case news::revoked: {
      const bool is_failure = head.code != errc::ok && head.code <= errc::system;
      revoke(state, sequence, {is_failure ? head.code : errc::protocol_error, std::move(text)});
      break;
    }
  }
  give_turns(state);
}

// Failing

void collective_actor::interrupt(std::uint32_t context, const ticket& which, errc why) {
  team_state& state = teams_[context];
  const auto found = std::ranges::find_if(
      state.calls, [&](auto* call) { return call != nullptr && is_ticket_of(which, *call->request); });
  if (found == state.calls.end()) return;
  const collective_task& call = **found;
  revoke(state, call.sequence, why == errc::closed ? node_.closed_reason() : call.explain_interruption(why));
  give_turns(state);
}

void collective_actor::on_loss(int peer, const status& reason) {
  if (!node_.peers().is_member(peer)) return;
  lost_.emplace(peer, reason);
  for (auto& [context, state] : teams_)
    if (state.members != nullptr && state.members->rank_of(peer) >= 0) mourn(state, reason);
}

void collective_actor::on_root_ended() {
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
  perform_after(last_call, [this, is_behind] {
    refusing_ = false;
    if (compat::running_actors(node_.host().system()) != 0) return refuse_expected();
    for (auto& [context, state] : teams_) {
      if (!is_behind(state)) continue;
      revoke(state, state.next(),
             {errc::mismatch, name_in_team(*state.members, state.members->rank) +
                                  " has finished without calling collective " + std::to_string(state.next() + 1)});
      give_turns(state);
    }
  });
}

void collective_actor::mourn(team_state& state, const status& reason) {
  // The lost rank cannot have completed a call that this one has not made.
  if (state.next() != 0) {
    revoke(state, state.next(), reason);
  } else if (state.revoked_from != 0) {
    // It is announced with the first call, so that a job without collectives makes no connections for it.
    state.revoked_from = 0;
    state.reason = reason;
  }
  if (state.calls.empty()) return give_turns(state);
  perform_after(last_chance, [this, &state, reason] {
    if (!state.calls.empty()) revoke(state, state.oldest, reason);
    give_turns(state);
  });
}

void collective_actor::revoke(team_state& state, std::uint64_t from, const status& reason) {
  if (from >= state.revoked_from) return;
  const std::uint64_t until = std::min(std::exchange(state.revoked_from, from), state.next());
  state.reason = reason;
  // Whoever has been sent anything hears of it behind that, and can then drop it.
  std::vector<int> addressed;
  for (auto sequence = std::max(from, state.oldest); sequence < until; ++sequence) {
    const auto* call = state.find(sequence);
    if (call == nullptr || !call->work) continue;
    call->work->stop();
    std::ranges::copy(call->work->addressed(), std::back_inserter(addressed));
  }
  if (state.members != nullptr) announce(state, std::move(addressed));
  // The call that made such a team may have failed on some of its members, who will then never call on it.
  for (auto made = state.offspring.lower_bound(from); made != state.offspring.end(); ++made) {
    revoke(*made->second, 0, reason);
    give_turns(*made->second);
  }
}

void collective_actor::announce(team_state& state, std::vector<int> ranks) {
  if (std::exchange(state.announced_from, state.revoked_from) == state.revoked_from) return;
  const communicator& members = *state.members;
  for (int distance = 1; distance < members.size; distance *= 2)
    for (const int step : {distance, members.size - distance}) ranks.push_back((members.rank + step) % members.size);
  for (const int rank : std::set(ranks.begin(), ranks.end()))
    notify(members.peer_of(rank), news::revoked, members, {.code = state.reason.code(), .offset = state.revoked_from},
           state.reason.message());
}

}  // namespace comm::detail
