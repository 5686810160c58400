// How the collective actor runs one call: as a round of messages or of the team's segment, or as several.
#include <algorithm>

#include "actors/collective/collective_actor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// The call that sets up a team's segment. That costs as much as these calls do, so a short-lived team goes without.
constexpr std::uint64_t segment_call = 16;
/// Each takes a mapping, of which a process has 65,530.
constexpr std::size_t most_segments = 1024;
/// The turns for which the actor stays in the run queue after a round, since another often follows.
constexpr int turns_of_lingering = 16;
/// Enough to empty a ring.
constexpr int most_turns_for_mail = 32;
/// A caller that only waits looks at the posts for about half a microsecond before it turns the loop.
constexpr int looks_per_spin = 1024;
/// A run of collectives must not keep the loop from its mail and timers, even on a rank that never has to wait.
constexpr unsigned calls_per_turn = 32;
constexpr duration first_pause = 5us;
constexpr duration longest_pause = 1ms;

}  // namespace

void collective_actor::set_going(team_state& state, collective_task& call) {
  if (call.sequence >= state.revoked_from) return end(state, call);
  if (!state.ranks) lay_out(state);
  if (call.sequence == segment_call && state.shares_memory) return invite(state, call);
  run(state, call);
}

void collective_actor::lay_out(team_state& state) {
  const communicator& members = *state.members;
  const transport_list transports = worker_.actor->transports();
  const auto sharing = std::ranges::find_if(*transports, &transport_handle::passes_descriptors);
  state.shares_memory = sharing != transports->end() && members.size > 1 && members.size <= team_segment::most_ranks;
  std::vector<std::uint64_t> hosts;
  bool crowded = false;
  for (int rank = 0; rank < members.size; ++rank) {
    const address_ptr address = worker_.peers->address_of(members.peer_of(rank));
    hosts.push_back(address->host);
    crowded |= worker_.peers->is_crowded(members.peer_of(rank));
    state.shares_memory =
        state.shares_memory && address->host == env().self.host && address->find(sharing->traits.name) != nullptr;
  }
  state.ranks.emplace(members.rank, hosts, crowded);
}

void collective_actor::run(team_state& state, collective_task& call) {
  call.stage = collective_task::phase::own;
  if (call.call.kind != collective::quiesce) return start_round(state, call);
  state.blocker = &call;
  call.stage = collective_task::phase::counting;
  count_mail(state, call);
}

void collective_actor::start_round(team_state& state, collective_task& call) {
  if (!state.flat) return send_round(state, call);
  if (call.has_lost_memory())
    return revoke(state, call.sequence, call.explain({errc::cancelled, "its actor has ended"}));
  if (call.segment == nullptr && !post(state, call)) return send_round(state, call);
  state.blocker = &call;
  state.turns_for_mail = 0;
  const bool owes_turn = call.request->is_awaited && awaited_calls_ % calls_per_turn == 0;
  if (call.segment->all_have_posted() && !call.segment->follows_mail() && !owes_turn) return collect(state, call);
  posted_.push_back(&state);
  idle_turns_ = 0;
  ask_for_turn();
  if (!lost_.empty()) fail_if_hopeless(state);
}

void collective_actor::end_round(team_state& state, collective_task& call) {
  if (call.sequence >= state.revoked_from || call.stage == collective_task::phase::own) return end(state, call);
  call.wait_anew();
  ++call.rounds;
  if (call.stage == collective_task::phase::inviting) return vote(state, call);
  if (call.stage == collective_task::phase::voting) return adopt_segment(state, call);
  // Mattern's four counters: nothing has been sent beyond what had been delivered by the wave before.
  auto& waves = call.inner_rounds();
  if (std::exchange(waves.delivered_before, waves.counts[1]) == waves.counts[0]) return end(state, call);
  count_mail(state, call);
}

// With messages

void collective_actor::send_round(team_state& state, collective_task& call) {
  const bool is_own = call.stage == collective_task::phase::own;
  if (is_own && state.blocker == &call) state.blocker = nullptr;
  if (spare_.empty()) spare_.push_back(std::make_unique<execution>());
  call.work = std::move(spare_.back());
  spare_.pop_back();
  call.work->begin(call, *state.members, call.round(), call.round_tag(),
                   is_own && call.borrows() ? call.request->owner : nullptr);
  try {
    plan_collective(call.work->steps(), call.round(), *state.ranks);
  } catch (const error& problem) {
    revoke(state, call.sequence, call.explain(problem.status()));
  }
  advance(state, call);
}

void collective_actor::handle(const msg::step_ended& news) {
  collective_task* const call = news.call;
  team_state& state = teams_[call->members().context];
  call->work->on_transferred(news.transfer, news.outcome, news.size);
  // It may wait for other ranks now, which have yet to hear of that.
  call->wait_anew();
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
  if (!call.work->idle()) return;
  release_work(call);
  end_round(state, call);
}

void collective_actor::release_work(collective_task& call) {
  call.work->clear();
  spare_.push_back(std::move(call.work));
}

// Setting up the segment. Any rank may fail to open it, and then all go on with messages.

void collective_actor::invite(team_state& state, collective_task& call) {
  state.blocker = &call;
  call.stage = collective_task::phase::inviting;
  auto& setup = call.inner_rounds();
  try {
    if (state.members->rank == 0 && segments_ < most_segments)
      setup.invitation = setup.segment.emplace(team_segment::create(0, state.members->size)).invite();
  } catch (const error& problem) {
    env().log.info(std::string{"a team's collectives use messages: "} + problem.what());
  }
  setup.call = make_collective(collective::broadcast, setup.invitation, setup.invitation);
  send_round(state, call);
}

void collective_actor::vote(team_state& state, collective_task& call) {
  call.stage = collective_task::phase::voting;
  auto& setup = call.inner_rounds();
  if (state.members->rank != 0 && segments_ < most_segments)
    setup.segment = team_segment::open(setup.invitation, state.members->rank, state.members->size);
  setup.counts = {setup.segment ? 0U : 1U, 0};
  setup.call = make_reduction(collective::allreduce, setup.counts, setup.counts, sum);
  send_round(state, call);
}

void collective_actor::adopt_segment(team_state& state, collective_task& call) {
  auto& setup = call.inner_rounds();
  if (setup.counts[0] == 0 && setup.segment) {
    setup.segment->close_descriptor();
    state.flat = std::make_unique<flat_collectives>(std::move(*setup.segment), *state.ranks);
    ++segments_;
  } else if (state.members->rank == 0) {
    env().log.info("a team's collectives use messages, because " + std::to_string(setup.counts[0]) +
                   " of its ranks cannot map its shared memory");
  }
  setup.segment.reset();
  run(state, call);
}

// With the segment

bool collective_actor::post(team_state& state, collective_task& call) {
  const std::uint64_t mail = worker_.directory->mail_count;
  if (!state.flat->post(call.round(), call.round_tag(), mail != state.mail_at_post)) return false;
  state.mail_at_post = mail;
  call.segment = &state.flat->segment();
  return true;
}

/// The call posts before any bookkeeping, and needs none if the other ranks have posted too.
[[gnu::flatten]] bool collective_actor::try_handle(msg::run_collective order) {
  collective_task& call = order.call;
  const auto found = teams_.find(call.members().context);
  if (found == teams_.end()) return false;
  team_state& state = found->second;
  const bool is_plain = state.flat && state.calls.empty() && state.shown.empty() && state.revoked_from == never &&
                        !call.order && call.call.kind != collective::quiesce && call.refusal.ok();
  if (!is_plain || call.has_lost_memory() || !check_arguments(call.call, call.members().rank, call.members().size).ok())
    return false;
  call.tag = tag_of(call.call, state.oldest);
  if (!post(state, call) || !spin_until_posted(*call.segment, call) || call.segment->follows_mail() ||
      !state.flat->has_all_data(call.call))
    return false;
  rouse_neighbours(state);
  call.refusal = take_output(state, call);
  if (!call.refusal.ok()) return false;
  state.waiting = ++state.oldest;
  return true;
}

bool collective_actor::spin_until_posted(team_segment& segment, const collective_task& call) {
  if (call.request->is_awaited && ++awaited_calls_ % calls_per_turn == 0) return false;
  if (segment.all_have_posted()) return true;
  if (!call.request->is_awaited || !turns().may_spin()) return false;
  for (int look = 0; look < looks_per_spin; ++look)
    if (segment.all_have_posted()) return true;
  return false;
}

void collective_actor::withdraw_post(team_state& state, collective_task& call) {
  std::exchange(call.segment, nullptr)->stay_awake();
  std::erase(posted_, &state);
}

void collective_actor::rouse_neighbours(team_state& state) {
  state.flat->segment().rouse(state.flat->neighbours(), [&](int rank) {
    notify(state.members->peer_of(rank), news::posted, state.members->context, {});
  });
}

status collective_actor::take_output(team_state& state, collective_task& call) try {
  if (call.has_lost_memory()) return {errc::cancelled, "its actor has ended"};
  const auto misfit = state.flat->collect(call.round());
  return misfit ? other_length(*state.members, call.call, misfit->rank, misfit->size, misfit->expected) : status{};
} catch (...) {
  return thrown_by_operation();
}

void collective_actor::collect(team_state& state, collective_task& call) {
  withdraw_post(state, call);
  rouse_neighbours(state);
  if (!state.flat->has_all_data(call.round())) return send_round(state, call);
  if (const status failure = take_output(state, call); !failure.ok()) {
    state.flat->segment().retract();
    revoke(state, call.sequence, call.explain(failure));
  }
  end_round(state, call);
}

void collective_actor::fail_if_hopeless(team_state& state) {
  const collective_task* const call = state.blocker;
  if (call == nullptr || call->segment == nullptr) return;
  for (const auto& [peer, reason] : lost_)
    if (const int rank = state.members->rank_of(peer); rank >= 0 && !call->segment->has_posted(rank))
      return revoke(state, call->sequence, call->explain(reason));
}

bool collective_actor::has_mail_ahead(team_state& state) {
  if (!state.flat->segment().follows_mail()) return false;
  // The links have their turns between two of this actor's. Like a message, a post should not overtake mail.
  const std::uint64_t events = turns().io_events() - own_events_;
  const bool were_idle = std::exchange(state.io_events, events) == events && state.turns_for_mail != 0;
  return !were_idle && ++state.turns_for_mail < most_turns_for_mail;
}

pollable::turn_result collective_actor::take_turn() {
  if (posted_.empty()) return {0, !has_exited() && ++idle_turns_ < turns_of_lingering};
  std::size_t events = 0;
  // By index, because a round that ends changes the list.
  for (std::size_t place = posted_.size(); place-- != 0;) {
    if (place >= posted_.size()) continue;
    team_state& state = *posted_[place];
    if (!state.flat->segment().all_have_posted()) continue;
    ++events;
    if (has_mail_ahead(state)) continue;
    as_running([&] {
      collect(state, *state.blocker);
      give_turns(state);
    });
  }
  own_events_ += events;
  return {events, true};
}

bool collective_actor::arm() {
  return std::ranges::all_of(posted_, [](team_state* each) { return each->flat->segment().sleep_until_posted(); });
}

bool collective_actor::fill_poll_hint(poll_hint& hint) {
  return std::ranges::all_of(posted_, [&](team_state* each) { return each->flat->segment().fill_poll_hint(hint); });
}

// Quiescence: waves in which each rank waits until it is idle, and then adds its counts of mail to the others'.

void collective_actor::count_mail(team_state& state, collective_task& call) {
  const auto answer = [self = actor_ref{*this}, context = state.members->context,
                       sequence = call.sequence](std::optional<std::vector<endpoint_report>> endpoints) {
    tell(*self, msg::mail_counted{context, sequence, std::move(endpoints)});
  };
  tell(mail_counter_, msg::count_mail_if_idle{answer});
}

void collective_actor::handle(const msg::mail_counted& news) {
  const auto found = teams_.find(news.context);
  collective_task* const call = found != teams_.end() ? found->second.find(news.sequence) : nullptr;
  if (call == nullptr) return;
  team_state& state = found->second;
  auto& waves = call->inner_rounds();
  if (!news.endpoints) {
    waves.pause = std::clamp(2 * waves.pause, first_pause, longest_pause);
    waves.timer = start_timer(waves.pause, [this, &state, call] { count_mail(state, *call); });
    return;
  }
  waves.pause = {};
  waves.counts = {};
  for (const auto& each : *news.endpoints) {
    if (state.members->rank_of(each.peer) < 0) continue;
    waves.counts[0] += each.mail_sent;
    waves.counts[1] += each.mail_delivered;
  }
  waves.call = make_reduction(collective::allreduce, waves.counts, waves.counts, sum);
  call->wait_anew();
  start_round(state, *call);
  give_turns(state);
}

}  // namespace comm::detail
