// What a scheduler needs of CAF 1.
#pragma once

#include <caf/detail/actor_system_access.hpp>
#include <caf/detail/cleanup_and_release.hpp>

#include "actors/caf/compat.hpp"
#include "libcomm/reactor/time_slice.hpp"

namespace comm::detail::compat {

class context_base : public context {
public:
  /// Takes over one hold on the job.
  virtual void wake(caf::resumable* job) = 0;

  void bind(caf::actor_system& system) noexcept { system_ = &system; }
  void schedule(caf::resumable* job) final { wake(job); }
  void delay(caf::resumable* job) final { wake(job); }
  void start() final {}
  void stop() final {}
};

/// Lets the job handle its mail until `slice` is over.
inline caf::resumable::resume_result resume(caf::resumable& job, context& place, time_slice& slice) {
  for (;;) {
    const int handlers = slice.stride();
    const auto result = job.resume(&place, handlers);
    if (result != caf::resumable::resume_later || slice.is_over(handlers)) return result;
  }
}

inline void schedule(caf::actor_system& system, caf::resumable* job) {
  system.scheduler().schedule(job);
}

/// Ends a job that will never run.
inline void discard(caf::resumable* job) {
  caf::detail::cleanup_and_release(job);
}

inline void set_node(caf::actor_system& system, const caf::node_id& node) {
  caf::detail::actor_system_access{system}.node(node);
}

}  // namespace comm::detail::compat
