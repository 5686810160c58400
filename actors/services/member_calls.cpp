// The public calls about the job's members, which hand their work to the membership actor.
#include <comm/members.hpp>

#include "actors/caf/runs.hpp"
#include "actors/membership/membership_actor.hpp"
#include "actors/membership/roster.hpp"
#include "actors/services/peer_access.hpp"

namespace comm {
namespace {

using namespace detail;

membership_actor& membership_of(const team& members) {
  worker_frontend& frontend = worker_frontend::of(members);
  frontend.enter();
  return *frontend.rank.membership;
}

member member_at(const team& any, const peer_view& view, int peer) {
  const member_info& info = *view.member_at(peer);
  return {info.rank, info.restarts, info.state == standing::leaving, peer_access::make(any, peer, {})};
}

/// `make(gathering_outcome&)` gives the operation's value.
template <class Make>
auto gather(const team& members, const char* title, msg::begin_gathering call, Make make) {
  const auto outcome = call.outcome = std::make_shared<gathering_outcome>();
  call.members = messenger_access::share(members);
  return with_value(operation<done>{make_actor_task(members, membership_of(members), title, std::move(call))},
                    [outcome, make] { return make(*outcome); });
}

}  // namespace

caf::actor member::root() const {
  return worker_frontend::of(peer_access::home_of(process)).rank.ranks->root_of(peer_access::number_of(process));
}

std::vector<member> members_of(const team& any) {
  const peer_view_ptr view = membership_of(any).current_view();
  std::vector<member> all;
  for (const int peer : view->started_peers()) all.push_back(member_at(any, *view, peer));
  std::ranges::sort(all, {}, &member::rank);
  return all;
}

member this_member(const team& any) {
  const peer_view_ptr view = membership_of(any).current_view();
  return member_at(any, *view, view->peer_of(view->self));
}

bool has_joined_late(const team& any) {
  return worker_frontend::of(any).env().where.joins_late;
}

pending<regrouped> regroup(const team& old, const regroup_options& options) {
  if (options.ranks < 0)
    throw error{errc::invalid_argument, "regroup cannot wait for " + std::to_string(options.ranks) + " ranks"};
  return gather(old, "regrouping",
                {.what = gathering_key::purpose::regroup,
                 .least = static_cast<std::uint32_t>(options.ranks),
                 .deadline = options.deadline},
                [](gathering_outcome& found) {
                  return regrouped{std::move(found.made), std::move(found.places), std::move(found.job_ranks)};
                });
}

pending<agreement> agree(const team& members, bool flag, std::optional<any_duration> deadline) {
  return gather(members, "agreeing", {.what = gathering_key::purpose::agree, .flag = flag, .deadline = deadline},
                [](gathering_outcome& found) {
                  agreement result{found.flag};
                  for (int rank = 0; rank < std::ssize(found.places); ++rank)
                    if (found.places[rank] < 0) result.missing.push_back(rank);
                  return result;
                });
}

void leave(const team& any) {
  compat::flush_bursts();
  tell(membership_of(any), msg::leave_job{});
}

}  // namespace comm
