// How the collective actor makes teams, and frees them.
#include <algorithm>

#include "actors/collective/collective_actor.hpp"

namespace comm::detail {
namespace {

/// A team's calls take turns, or later ones could use up the credit that an earlier one needs.
constexpr std::size_t credit_per_call = std::size_t{256} << 10;
/// Ranks that join later share a range of contexts if their numbers differ by this.
constexpr std::uint64_t late_ranges = 4096;

status dropped_by(const communicator& members, int rank, std::uint64_t sequence) {
  return {errc::mismatch, name_in_team(members, rank) + " has dropped the team without calling collective " +
                              std::to_string(sequence + 1)};
}

}  // namespace

status collective_actor::offer_context(collective_task& call) {
  // Each rank of the job has numbers of its own, so no two teams can get the same, whatever runs at the same time.
  // When they run out, it starts again with those that are free.
  const bool is_late = env().where.joins_late;
  const std::uint64_t first = is_late ? first_late_context : first_team_context;
  const std::uint64_t ranks = is_late ? late_ranges : env().where.size;
  const std::uint64_t own_numbers = ((is_late ? first_regroup_context : first_late_context) - first) / 2 / ranks;
  if (teams_.size() >= own_numbers)
    return {errc::exhausted, "it has " + std::to_string(teams_.size()) + " teams, and can make no more"};
  std::uint32_t context = 0;
  do {
    const std::uint64_t number = contexts_offered_++ % own_numbers * ranks + own_id_ % ranks;
    context = static_cast<std::uint32_t>(first + 2 * number);
  } while (teams_.contains(context));
  call.order->ballots[call.members().rank].context = context;
  call.order->number = begin_order();
  return {};
}

std::uint64_t collective_actor::begin_order() {
  contexts_.begin_call(++last_order_);
  tell(*worker_.actor, msg::begin_team{last_order_});
  return last_order_;
}

void collective_actor::end_order(std::uint64_t number, std::uint32_t made) {
  if (number == 0) return;
  tell(*worker_.actor, msg::end_team{number, made});
  for (const std::uint32_t context : contexts_.end_call(number, made)) {
    const auto early = teams_.find(context);
    if (early == teams_.end()) continue;
    for (const auto& [peer, sequence] : early->second.awaited_by)
      notify(peer, news::dropped, context, {.offset = sequence});
    --early_notices_[*early->second.early_notice_from];
    teams_.erase(early);
  }
}

status collective_actor::fulfil_order(team_state& parent, const collective_task& call) {
  *call.order->result = {};
  auto elected = call.elected();
  const std::uint32_t context = elected ? elected->context : 0;
  const auto known = teams_.find(context);
  const bool is_free =
      context >= first_team_context && context % 2 == 0 && (known == teams_.end() || known->second.members == nullptr);
  end_order(call.order->number, is_free ? context : 0);
  if (!elected) return {};
  if (!is_free)
    return call.explain({errc::protocol_error, worker_.peers->name_of(elected->peer_of(0)) +
                                                   " of the job gave the new team a number that is not free"});
  elected->home = call.members().home;
  *call.order->result = make_team(std::move(*elected));
  team_state& made = *(parent.children[call.sequence] = &teams_[context]);
  made.parent = &parent;
  made.place_in_parent = call.sequence;
  return {};
}

void collective_actor::handle(msg::expect_team order) {
  regroups_[order.ticket] = begin_order();
}

void collective_actor::handle(msg::settle_team order) {
  end_order(regroups_.extract(order.ticket).mapped(), order.made ? order.made->context : 0);
  if (!order.made) return;
  *order.result = make_team(std::move(*order.made));
  finish(*order.request);
}

team collective_actor::make_team(communicator formed) {
  // The last handle may go on any thread, and after the job.
  const auto free = [loop = std::weak_ptr{env().turns}, self = caf::weak_actor_ptr{ctrl()}](const communicator* gone) {
    const std::shared_ptr<const communicator> members{gone};
    if (const auto turns = loop.lock())
      turns->post([self, members] {
        if (const auto actor = self.lock())
          tell(*static_cast<collective_actor*>(actor->get()), msg::free_team{members});
      });
  };
  const std::shared_ptr<const communicator> made{new communicator{std::move(formed)}, free};
  adopt(*made);
  return team_access::make(made);
}

void collective_actor::handle(const msg::free_team& order) {
  const std::uint32_t context = order.members->context;
  team_state& state = teams_.at(context);
  if (state.next() < state.expected)
    revoke(state, state.next(), dropped_by(*state.members, state.members->rank, state.next()));
  if (state.parent != nullptr) state.parent->children.erase(state.place_in_parent);
  for (const auto& [sequence, child] : state.children) child->parent = nullptr;
  segments_ -= state.flat ? 1 : 0;
  teams_.erase(context);
  busy_.erase(context);
  contexts_.close(context);
  tell(*worker_.actor, msg::close_team{context});
}

void collective_actor::on_dropped(int peer, std::uint32_t context, std::uint64_t sequence) {
  // The peer may have made the call, and then what it sent is on its way.
  start_timer(last_call, [this, peer, context, sequence] {
    const auto found = teams_.find(context);
    const collective_task* call = found != teams_.end() ? found->second.find(sequence) : nullptr;
    if (call == nullptr) return;
    const int rank = call->members().rank_of(peer);
    if (std::ranges::count(call->awaited(), rank) == 0) return;
    revoke(found->second, sequence, dropped_by(call->members(), rank, sequence));
    give_turns(found->second);
  });
}

void collective_actor::adopt(const communicator& members) {
  team_state& state = teams_[members.context];
  state.members = &members;
  if (state.early_notice_from) --early_notices_[*state.early_notice_from];
  // The same on all members, or one that runs ahead would fill the budget of one that does not.
  std::uint64_t budget = never;
  for (int rank = 0; rank < members.size; ++rank)
    budget = std::min(budget, worker_.peers->address_of(members.peer_of(rank))->tag_budget);
  state.window = std::clamp<std::size_t>(budget / credit_per_call, 1, widest_window);
  if (!state.reason.ok()) announce(state, {});
  for (const auto& [peer, reason] : lost_)
    if (members.rank_of(peer) >= 0) on_member_failed(state, reason);
}

}  // namespace comm::detail
