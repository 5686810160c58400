// What a scheduler needs of CAF 0.17.
#pragma once

#include <caf/logger.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>

#include "actors/caf/compat.hpp"
#include "libcomm/reactor/time_slice.hpp"

namespace comm::detail::compat {

class context_base : public context {
public:
  /// Takes over one hold on the job.
  virtual void wake(caf::resumable* job) = 0;

  void bind(caf::actor_system& system) noexcept { system_ = &system; }
  void exec_later(caf::resumable* job) final { wake(job); }
};

inline void schedule(caf::actor_system& system, caf::resumable* job) {
  system.scheduler().enqueue(job);
}

/// Ends a job that will never run.
inline void discard(caf::resumable* job) {
  caf::scheduler::abstract_coordinator::cleanup_and_release(job);
}

inline void set_node(caf::actor_system& system, const caf::node_id& node) {
  const_cast<caf::node_id&>(system.node()) = node;
}

/// Lets the job handle its mail until `slice` is over.
caf::resumable::resume_result resume(caf::resumable& job, context& place, time_slice& slice);

}  // namespace comm::detail::compat
