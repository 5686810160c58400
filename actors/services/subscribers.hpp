#pragma once

#include "actors/membership/membership_protocol.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

/// The actors that `comm::subscribe` has been called for, and the news that has gone out. A new one gets that too.
class subscribers {
public:
  /// Has `remove` called when the actor ends.
  using end_watcher = std::function<exit_watch(caf::abstract_actor& actor)>;

  subscribers(const worker_ref& worker, end_watcher watch) : worker_{worker}, watch_{std::move(watch)} {}

  void add_for_stop(const caf::strong_actor_ptr& actor);
  void add_for_deaths(const caf::strong_actor_ptr& actor, const communicator& members);
  void add_for_joins(const caf::strong_actor_ptr& actor);
  void remove(caf::actor_id id) { all_.erase(id); }
  void clear() { all_.clear(); }

  void on_stop();
  void on_death(int peer, const status& reason);
  void on_view(const peer_view_ptr& view, const state_changes& changes);

private:
  struct subscriber {
    caf::strong_actor_ptr actor;
    bool wants_stop = false;
    bool wants_joins = false;
    /// It has subscribed to the deaths in the team of all ranks.
    bool wants_all_deaths = false;
    /// The peer of each rank, for each of its teams. It does not keep a team, and equal teams count once.
    std::set<std::vector<int>> teams;
    exit_watch watch;
  };

  subscriber& entry_for(const caf::strong_actor_ptr& actor);
  void report_death(const subscriber& to, const std::vector<int>& members, int peer, const status& reason) const;
  void report_join(const subscriber& to, const member_info& joined) const;

  const worker_ref& worker_;
  end_watcher watch_;
  std::map<caf::actor_id, subscriber> all_;
  bool is_stopped_ = false;
  peer_view_ptr view_;
  /// The members that have joined after this rank, and are still there.
  std::set<member_id> joined_;
  /// Members with a higher number have yet to be reported.
  member_id last_joined_ = 0;
  std::map<int, status> gone_;
  /// The peers of the team of all ranks.
  std::vector<int> world_;
};

}  // namespace comm::detail
