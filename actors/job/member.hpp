#pragma once

#include "actors/job/steward.hpp"

namespace comm::detail {

class services;
class collective_actor;

struct team_access {
  static team make(const communicator& members) noexcept { return team{&members}; }
};

/// The node behind a team or a worker.
inline node& node_of(const messenger& peers) {
  return *static_cast<node*>(messenger_access::communicator_of(peers).home);
}

using root_factory = std::function<caf::actor(caf::actor_system&, team)>;

/// One rank of a job: a worker, a root actor if it has one, and the steward. It never blocks, so that many can
/// share a thread in simulation.
class member {
public:
  /// The options must hold a placement.
  explicit member(node_options options);
  member(const member&) = delete;
  member& operator=(const member&) = delete;
  ~member();

  [[nodiscard]] node& home() const noexcept { return *node_; }
  [[nodiscard]] const std::shared_ptr<node>& shared_home() const noexcept { return node_; }
  [[nodiscard]] team world() const noexcept { return team_access::make(world_); }
  [[nodiscard]] steward& keeper() const noexcept { return *steward_; }
  [[nodiscard]] services& server() const noexcept { return *services_; }
  [[nodiscard]] bool has_root() const noexcept { return root_id_ != 0; }
  /// Called on the loop, if set.
  std::function<void()> tell_launcher_to_abort;
  [[nodiscard]] collective_actor& collectives() const noexcept { return *collectives_; }

  /// Before `record`: sets the next actor id aside, so that the root can be announced before it runs.
  void expect_root() { root_id_ = node_->host().system().latest_actor_id() + 1; }
  /// What the other ranks must know of this one.
  [[nodiscard]] bytes record() const;
  /// Before `join`: names the job for those who watch it, and opens the trace. Throws `comm::error`.
  void announce(const std::vector<bytes>& records);
  /// Before the loop first turns. The rank has finished when its root, if it has one, ends. Throws `comm::error`.
  void join(const std::vector<bytes>& records, const root_factory& spawn_root);

  /// Any thread.
  [[nodiscard]] caf::actor root_of(int rank) const;

private:
  void set_root(caf::actor root);

  std::shared_ptr<node> node_;
  const communicator& world_;
  actor_ref<steward> steward_;
  actor_ref<services> services_;
  actor_ref<collective_actor> collectives_;
  caf::actor_id root_id_ = 0;
  caf::actor root_;
  std::vector<caf::actor_id> root_ids_;
  /// A root with a thread of its own may ask for itself before `spawn` has returned.
  std::atomic<bool> joined_{false};
};

}  // namespace comm::detail
