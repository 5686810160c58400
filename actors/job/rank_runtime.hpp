#pragma once

#include "actors/job/job_supervisor.hpp"
#include "actors/membership/roster.hpp"

namespace comm::detail {

using root_factory = std::function<caf::actor(caf::actor_system&, team)>;

/// Puts one rank of a job together, and owns its parts: a worker, the rank's own actors, and a root actor if it has
/// one. It never blocks, so that many can share a thread in simulation.
class rank_runtime {
public:
  /// The options must hold a placement.
  explicit rank_runtime(worker_options options);
  rank_runtime(const rank_runtime&) = delete;
  rank_runtime& operator=(const rank_runtime&) = delete;
  ~rank_runtime();

  [[nodiscard]] worker_frontend& frontend() const noexcept { return *frontend_; }
  [[nodiscard]] worker make_worker() const noexcept { return worker_access::make(frontend_); }
  [[nodiscard]] loop& turns() const noexcept { return frontend_->turns(); }
  [[nodiscard]] team world() const noexcept { return team_access::make(unowned(world_)); }
  [[nodiscard]] job_supervisor& supervisor() const noexcept { return *supervisor_; }
  [[nodiscard]] roster& ranks() noexcept { return ranks_; }

  /// Before `start`: names the job for `comm-top`, and opens the trace. Throws `comm::error`.
  void announce(std::uint64_t job);
  // Before the loop first turns, one of these two. `gate` may be null. They throw `comm::error`.
  /// For a rank that starts with its job.
  void found(const std::vector<bytes>& records, std::unique_ptr<join_gate> gate = {});
  /// For one that joins late. The loop must then turn until there is an `admission`.
  void apply(const bytes& own_record, const std::vector<bytes>& records, std::unique_ptr<join_gate> gate = {});
  [[nodiscard]] const std::optional<status>& admission() const noexcept { return membership_->admission(); }
  /// After `found`, or an admission that is a success. The rank has finished when its root, if it has one, ends.
  /// `abort_launcher` is called on the loop if the job is aborted. Throws `comm::error`.
  void start(const root_factory& spawn_root, std::function<void(abort_role)> abort_launcher = {});

private:
  void form_late_world(const peer_view& view);
  void watch_root(const caf::actor& root);

  bool has_users_config_;
  std::shared_ptr<worker_frontend> frontend_;
  communicator world_;
  roster ranks_;
  actor_ref<collective_actor> collectives_;
  actor_ref<membership_actor> membership_;
  actor_ref<services_actor> services_;
  actor_ref<job_supervisor> supervisor_;
  std::shared_ptr<keyed_home> keys_;
};

}  // namespace comm::detail
