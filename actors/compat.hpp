// The CAF internals that libcomm's own actors use. The parts that differ between versions are in caf_internals.hpp.
#pragma once

#include "actors/caf_internals.hpp"
#include "actors/loop/envelopes.hpp"

COMM_DETAIL_LOCAL_MESSAGE(9, comm::detail::call_message)

namespace comm::detail::compat {

/// A bit of an actor's flags that CAF leaves unused.
inline constexpr int is_proxy_flag = 0x00010000;

inline bool is_proxy(const caf::abstract_actor& actor) noexcept {
  return actor.getf(is_proxy_flag);
}

inline bool has_ended(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_terminated_flag);
}

inline bool is_blocking(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_blocking_flag);
}

/// Wakes the actor where it lives.
inline void deliver(caf::abstract_actor& receiver, caf::mailbox_element_ptr element) {
  receiver.enqueue(std::move(element), nullptr);
}

/// Mail that a scheduled actor drops unseen when its turn comes. `on_dropped` then runs, on that actor's thread.
caf::mailbox_element_ptr make_marker(std::function<void()> on_dropped);

/// Null unless the message is just that.
const caf::exit_msg* as_exit_message(const caf::mailbox_element& element);
bool is_error(const caf::mailbox_element& element);

caf::node_id node_of(worker_id id);
/// 0 for a node that is no worker.
worker_id worker_of(const caf::node_id& node);

/// An actor that CAF's own serializer has exported.
caf::strong_actor_ptr find_registered(caf::actor_system& system, caf::actor_id id);
std::size_t running_actors(caf::actor_system& system);
/// Neither a normal end nor a shutdown that was asked for.
bool is_failure(const caf::error& reason);

}  // namespace comm::detail::compat
