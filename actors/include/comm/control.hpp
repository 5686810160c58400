// Ending a job, and hearing of deaths. Any thread may make these calls if it may use the team; none blocks.
#pragma once

#include <comm/detail/delivery.hpp>
#include <comm/team.hpp>

namespace comm {

/// `comm::stop` has been called somewhere in the job.
struct stop_requested {};

/// For those who `subscribe` to it. It comes behind all mail that has arrived from that rank.
struct rank_down {
  /// In the team of the subscription.
  int rank = -1;
  /// How it has ended.
  caf::error reason;
};

/// For those who `subscribe` to it: a rank has joined the running job, as a new one or in the place of one that died.
struct rank_joined {
  /// As the whole job numbers it.
  int rank = -1;
  /// How many processes have had that rank before.
  int restarts = 0;
  /// Null if it has none.
  caf::actor root;
};

/// For logs.
std::string to_string(const rank_joined& message);
/// For logs.
std::string to_string(const stop_requested& message);
/// For logs.
std::string to_string(const rank_down& message);

/// The team of all ranks, for any actor: `comm::team_of(self->system())`. Throws `comm::error` if no job uses the
/// system.
team team_of(caf::actor_system& system);

/// Asks the whole job to end: every root and every subscriber gets one `comm::stop_requested`. A root that has not
/// ended `COMM_SHUTDOWN_TIMEOUT` later fails its rank.
void stop(const team& members);
/// For code outside actors. It does not turn the loop: without `job_options::own_thread`, the news arrives only inside
/// `test` and `wait`.
bool is_stop_requested(const team& members);
/// Done once `stop` has been called. A root that is a task can serve its mail until then.
operation<void> wait_for_stop(const team& members);

/// Makes the first SIGINT or SIGTERM call `stop`, and the second end the process. The handlers that were there come
/// back when the job ends. Throws `comm::error` if another job in this process has the signals.
void stop_on_signals(const team& members);

/// Fails the whole job, even one that was told to keep going: the reason is printed, and every rank tells its actors
/// to exit. The call returns.
void abort(const team& members, const std::string& reason);
/// The same, with an error's text.
void abort(const team& members, const caf::error& reason);

namespace detail {
void subscribe_to_stop(const team& members, caf::abstract_actor* subscriber);
void subscribe_to_deaths(const team& members, caf::abstract_actor* subscriber);
void subscribe_to_joins(const team& members, caf::abstract_actor* subscriber);
}  // namespace detail

/// Until it ends, `self` gets the `comm::stop_requested`, a `comm::rank_down` for each of the team's ranks that
/// dies or leaves, or a `comm::rank_joined` for each rank that joins the job after this one; also for what has happened
/// already. Teams of the same ranks in the same order count as one. With the team of all ranks, `rank_down` also comes
/// for those that have joined.
template <class News, class Self>
requires std::is_same_v<News, stop_requested> || std::is_same_v<News, rank_down> || std::is_same_v<News, rank_joined>
void subscribe(const team& members, const Self& self) {
  if constexpr (std::is_same_v<News, stop_requested>)
    detail::subscribe_to_stop(members, detail::actor_behind(self));
  else if constexpr (std::is_same_v<News, rank_joined>)
    detail::subscribe_to_joins(members, detail::actor_behind(self));
  else
    detail::subscribe_to_deaths(members, detail::actor_behind(self));
}

}  // namespace comm

COMM_DETAIL_LOCAL_MESSAGE(20, comm::stop_requested)
COMM_DETAIL_LOCAL_MESSAGE(21, comm::rank_down)
COMM_DETAIL_LOCAL_MESSAGE(22, comm::team)
COMM_DETAIL_LOCAL_MESSAGE(24, comm::rank_joined)
