// What a scheduler needs of CAF 0.17.
#pragma once

#include <caf/logger.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>

#include "actors/compat.hpp"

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

inline void before_resume(caf::resumable& job) {
  // Even with logging compiled out, CAF tells the thread's logger who runs, under a lock, twice in each resume.
  if constexpr (CAF_LOG_LEVEL == CAF_LOG_LEVEL_QUIET) caf::logger::set_current_actor_system(nullptr);
  // It reads the clock and visits all four queues after every third message. Its first round is made longer.
  if (job.subtype() != caf::resumable::scheduled_actor) return;
  auto& actor = static_cast<caf::scheduled_actor&>(job);
  auto& mailbox = actor.mailbox();
  if (mailbox.closed() || mailbox.blocked() || !mailbox.fetch_more()) return;
  auto& normal = std::get<caf::scheduled_actor::normal_queue_index>(mailbox.queue().queues());
  if (normal.deficit() == 0 && normal.total_task_size() == mailbox.queue().total_task_size()) normal.inc_deficit(64);
}

}  // namespace comm::detail::compat
