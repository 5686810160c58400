#include "actors/collective/collective_task.hpp"

#include <algorithm>
#include <set>

#include "actors/collective/collective_actor.hpp"
#include "libcomm/collective/arguments.hpp"
#include "libcomm/units.hpp"

namespace comm {
namespace detail {
namespace {

constexpr std::size_t most_ranks_named = 8;

operation<done> make_operation(const team& members, std::unique_ptr<collective_task> work) {
  const bool borrows = !work->call.input.empty() || !work->call.output.empty();
  request_state* state = make_task(members, std::move(work));
  state->borrows = borrows;
  return operation<done>{state};
}

operation<done> order_team(const team& parent, collective kind, ballot own, team& result) {
  auto order = std::make_unique<collective_task::team_order>(
      collective_task::team_order{&result, std::vector<ballot>(parent.size(), own)});
  auto slot = std::span{order->ballots}.subspan(parent.rank(), 1);
  auto work = std::make_unique<collective_task>(make_collective(kind, slot, order->ballots));
  work->order = std::move(order);
  return make_operation(parent, std::move(work));
}

operation<team> order_team(const team& parent, collective kind, ballot own) {
  boxed<value_storage<team>> made{std::in_place};
  return operation<team>{order_team(parent, kind, own, made.content->value), std::move(made.holder)};
}

}  // namespace

bool collective_task::try_at_once(request_state& self) {
  request = &self;
  actor_ = static_cast<worker_frontend*>(members().home)->rank.collectives;
  return offer(*actor_, msg::run_collective{*this});
}

void collective_task::start(request_state& self) {
  // `try_at_once` has come first, and found the actor.
  tell(*actor_, msg::begin_collective{{&self}});
}

void collective_task::interrupt(errc why) {
  // By its ticket, because the call may end before the actor gets to this.
  tell(*actor_, msg::interrupt_request{request->make_ticket(), why});
}

std::string_view collective_task::title() const {
  return name_of(call.kind);
}

std::array<loan, 2> collective_task::loans(const communicator& team) const {
  if (order) return {loan{order->result}};
  const bool is_root = team.rank == call.root;
  const bool uses_input = !call.input.empty() && (is_root || call.kind != collective::scatter);
  const bool uses_output =
      !call.output.empty() && (is_root || (call.kind != collective::reduce && call.kind != collective::gather));
  return {uses_input ? loan{call.input.data(), call.input_container} : loan{},
          uses_output ? loan{call.output.data(), call.output_container} : loan{}};
}

bool collective_task::refuse(const status& reason) {
  // The other ranks have to hear of it, or they would wait for this call.
  refusal = reason;
  return true;
}

bool collective_task::give_memory_back() {
  if (order) order->result = nullptr;
  return order != nullptr;
}

void collective_task::transfer_ended(std::size_t transfer, const completion& end) {
  tell(*actor_, msg::step_ended{this, transfer, end.outcome, end.size});
}

bool collective_task::orphaned() const {
  if (order && order->result == nullptr) return true;
  return request->owner != nullptr && compat::has_quit(*static_cast<const caf::abstract_actor*>(request->owner));
}

std::vector<int> collective_task::awaited() const {
  if (work) return work->awaited();
  std::vector<int> ranks;
  for (int rank = 0; segment != nullptr && rank < segment->size(); ++rank)
    if (!segment->has_posted(rank)) ranks.push_back(rank);
  return ranks;
}

std::string collective_task::name() const {
  return "collective " + std::to_string(sequence + 1) + " (" + describe(call) + ")";
}

status collective_task::explain(const status& cause) const {
  return {cause.code(), name() + " failed on " + name_in_team(members(), members().rank) + ": " + cause.message(),
          cause.rank()};
}

status collective_task::explain_interruption(errc why) const {
  std::set<int> missing;
  // A rank may wait for one that is itself only waiting. Without any answer the probe has had no time.
  if (std::ranges::count(present, true) > 1)
    for (int rank = 0; rank < members().size; ++rank)
      if (!present[rank]) missing.insert(rank);
  if (missing.empty())
    for (const int rank : awaited()) missing.insert(rank);
  std::vector<std::string> names;
  for (const int rank : missing)
    if (names.size() < most_ranks_named) names.push_back(name_in_team(members(), rank));
  if (missing.size() > names.size()) names.push_back(std::to_string(missing.size() - names.size()) + " more");
  if (names.empty()) names.emplace_back(stage == phase::counting ? "mail to be handled" : "earlier collectives");
  return explain(interruption(*request, why, "waiting for " + joined(names, ", ")));
}

std::optional<communicator> collective_task::elected() const {
  const auto& ballots = order->ballots;
  const int color = ballots[members().rank].color;
  if (color < 0) return std::nullopt;
  std::set<std::pair<int, int>> by_key;
  for (int rank = 0; rank < members().size; ++rank)
    if (ballots[rank].color == color) by_key.emplace(ballots[rank].key, rank);
  communicator made{.context = ballots[by_key.begin()->second].context};
  for (const auto& [key, rank] : by_key) {
    if (rank == members().rank) made.rank = made.size;
    made.peers.push_back(members().peer_of(rank));
    made.ranks.emplace(made.peers.back(), made.size++);
  }
  return made;
}

}  // namespace detail

operation<done> team::prepare(detail::collective_call&& call) const {
  return detail::make_operation(*this, std::make_unique<detail::collective_task>(std::move(call)));
}

operation<done> team::quiesce() const {
  return prepare({.kind = kind::quiesce});
}

operation<done> team::barrier() const {
  return prepare({});
}

operation<team> team::dup() const {
  return detail::order_team(*this, kind::dup, {});
}

operation<team> team::split(int color, int key) const {
  return detail::order_team(*this, kind::split, {color, key});
}

operation<done> team::dup(team& result) const {
  return detail::order_team(*this, kind::dup, {}, result);
}

operation<done> team::split(int color, int key, team& result) const {
  return detail::order_team(*this, kind::split, {color, key}, result);
}

std::string to_string(const team& members) {
  return members ? "rank " + std::to_string(members.rank()) + " of " + std::to_string(members.size()) : "no team";
}

}  // namespace comm
