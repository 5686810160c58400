// `regroup`, `agree` and `leave`.
#include "actors/membership/membership_actor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// How often a rank whose root has ended looks whether it has actors left, while others wait for its call.
constexpr duration idleness_interval = std::chrono::milliseconds{50};

bytes naming(gathering_key key, std::uint64_t serial) {
  byte_writer out;
  out.put(key);
  out.put(serial);
  return out.take();
}

bool is_regroup(gathering_key key) {
  return key.what == gathering_key::purpose::regroup;
}

std::uint32_t context_for(const gathering_result& result) {
  const std::uint32_t contexts = (late_world_context - first_regroup_context) / 2;
  return first_regroup_context + 2 * static_cast<std::uint32_t>(result.number % contexts);
}

}  // namespace

void membership_actor::handle(msg::begin_gathering order) {
  request_state& request = *order.request;
  const communicator& members = *order.members;
  const bool is_for_all = members.is_open && order.what == gathering_key::purpose::regroup;
  if (!refusal_.ok()) return finish(request, refusal_);
  if (!is_for_all && members.context == late_world_context) return finish(request, not_in_first_team());
  if (!is_for_all && order.least != 0)
    return finish(request,
                  {errc::invalid_argument, "a team from dup or split takes in no ranks, so it cannot wait for any"});

  gathering_call call{{order.what, is_for_all ? 0 : members.context}, order.flag, order.least};
  for (int rank = 0; !is_for_all && rank < members.size; ++rank)
    if (const member_info* each = view_->member_at(members.peer_of(rank))) call.team.push_back(each->id);
  const std::uint64_t serial = request.key = log_->submit(command_kind::call, call.encode());
  if (is_regroup(call.key)) tell(*collectives_, msg::expect_team{serial});
  const timer deadline = order.deadline ? start_timer(*order.deadline, [this, serial] { on_deadline(serial); }) : 0;
  gatherings_[serial] = {std::move(order), call.key, std::move(call.team), deadline};
  advance();
}

void membership_actor::on_gathered(const gathering_result& result) {
  const auto own = std::ranges::find(result.callers, log_->self(), &std::pair<member_id, std::uint64_t>::first);
  if (own == result.callers.end()) return;
  // The others of a call that was given up too late find that this rank has dropped the team.
  auto ended = gatherings_.extract(own->second);
  if (ended.empty()) return;
  cancel_timer(ended.mapped().deadline);
  const msg::begin_gathering& call = ended.mapped().call;
  const communicator& old = *call.members;
  gathering_outcome& outcome = *call.outcome;
  communicator made{.home = old.home,
                    .context = context_for(result),
                    .rank = static_cast<int>(own - result.callers.begin()),
                    .is_open = old.is_open};
  for (const auto& [id, serial] : result.callers) {
    made.peers.push_back(view_->peer_of(id));
    made.ranks.emplace(made.peers.back(), made.size++);
    outcome.job_ranks.push_back(view_->members->find(id)->rank);
  }
  for (int rank = 0; rank < old.size; ++rank) outcome.places.push_back(made.rank_of(old.peer_of(rank)));
  outcome.flag = result.flag;
  // These may hear of the result only from this rank, on a link that is still opening.
  for (const int peer : view_->tree_neighbours())
    if (made.ranks.contains(peer)) tell(*worker_.actor, msg::finish_handshake{peer});
  if (!is_regroup(result.key)) return finish(*call.request);
  tell(*collectives_, msg::settle_team{own->second, std::move(made), &outcome.made, call.request});
}

void membership_actor::withdraw(std::uint64_t serial, const status& reason) {
  open_gathering ended = std::move(gatherings_.extract(serial).mapped());
  cancel_timer(ended.deadline);
  if (is_active()) log_->submit(command_kind::withdraw, naming(ended.key, serial));
  if (is_regroup(ended.key)) tell(*collectives_, msg::settle_team{serial});
  finish(*ended.call.request, reason);
}

void membership_actor::handle(msg::interrupt_request order) {
  const request_state* request = dispatcher::find(order.which);
  if (request == nullptr || !gatherings_.contains(request->key)) return;
  withdraw(request->key, order.why == errc::closed ? job_has_ended()
                                                   : interruption(*request, order.why, request->extra->work->title()));
  advance();
}

void membership_actor::on_deadline(std::uint64_t serial) {
  open_gathering& open = gatherings_.at(serial);
  const view& members = *view_->members;
  const member_set& dead = log_->verdict().dead;
  std::vector<member_id> absent;
  std::vector<std::string> names;
  for (const member_id id : gatherings::required(members, open.team)) {
    if (state().calls().has_called(id, open.key) || dead.has(members.place_of(id))) continue;
    absent.push_back(id);
    if (id != log_->self() && names.size() < 8) names.push_back("rank " + std::to_string(members.find(id)->rank));
  }
  member_set rest{members.size()};
  for (std::size_t place = 0; place < members.size(); ++place)
    if (!dead.has(place) && std::ranges::count(absent, members[place].id) == 0) rest.add(place);

  if (members.is_majority(rest) && state().calls().has_called(log_->self(), open.key)) {
    for (const member_id id : absent) log_->suspect(id, departure::overdue);
    if (open.call.least != 0) log_->submit(command_kind::hurry, naming(open.key, serial));
    // A rank that joins meanwhile is waited for too.
    const duration again = std::max<duration>(*open.call.deadline, idleness_interval);
    open.deadline = start_timer(again, [this, serial] { on_deadline(serial); });
  } else {
    withdraw(serial, {errc::timed_out, "after " + format_duration(*open.call.deadline) + " no call has come from " +
                                           (names.empty() ? "a majority of the job" : joined(names, ", ")) +
                                           ", and the rest are too few to put ranks out"});
  }
  advance();
}

// Ranks that call no more

void membership_actor::handle(msg::leave_job /*order*/) {
  if (!is_active()) return;
  refusal_ = {errc::closed, "this rank is leaving the job"};
  while (!gatherings_.empty()) withdraw(gatherings_.begin()->first, refusal_);
  log_->submit(command_kind::retire, {});
  advance();
}

void membership_actor::handle(msg::rank_finished /*news*/) {
  root_ended_ = true;
  finish_if_awaited();
}

void membership_actor::finish_if_awaited() {
  const auto is_awaited = [this] { return is_active() && state().calls().waits_for(*view_->members, log_->self()); };
  if (!root_ended_ || !refusal_.ok() || is_checking_idleness_ || !is_awaited()) return;
  is_checking_idleness_ = true;
  start_timer(idleness_interval, [this, is_awaited] {
    is_checking_idleness_ = false;
    if (compat::running_actors(env().system()) != 0 || !gatherings_.empty() || !is_awaited())
      return finish_if_awaited();
    refusal_ = {errc::closed, "this rank's root has ended, and the other ranks have gone on without it"};
    log_->submit(command_kind::finish, {});
    advance();
  });
}

}  // namespace comm::detail
