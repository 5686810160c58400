// The CAF internals that libcomm's own actors use. The parts that differ between versions are in internals.hpp.
#pragma once

#include <set>

#include "actors/caf/envelopes.hpp"
#include "actors/caf/internals.hpp"

COMM_DETAIL_LOCAL_MESSAGE(9, comm::detail::envelope)
COMM_DETAIL_LOCAL_MESSAGE(11, comm::detail::deferred_action)

namespace comm::detail::compat {

inline constexpr std::uint32_t caf_major_version = CAF_MAJOR_VERSION;

/// A bit of an actor's flags that CAF leaves unused.
inline constexpr int is_proxy_flag = 0x00010000;

/// As `ctrl`, which is a call into CAF's library.
inline caf::actor_control_block* control_of(const caf::abstract_actor& actor) noexcept {
  return caf::actor_control_block::from(&actor);
}

inline bool is_proxy(const caf::abstract_actor& actor) noexcept {
  return actor.getf(is_proxy_flag);
}

inline bool has_ended(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_terminated_flag);
}

/// It has ended, or will handle no more mail.
inline bool has_quit(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_terminated_flag | caf::abstract_actor::is_shutting_down_flag);
}

inline bool is_blocking(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_blocking_flag);
}

/// Wakes the actor where it lives.
inline void deliver(caf::abstract_actor& receiver, caf::mailbox_element_ptr element) {
  receiver.enqueue(std::move(element), nullptr);
}

/// Makes `self` expect one response, which `handlers` take.
caf::message_id expect_response(caf::scheduled_actor& self, caf::behavior handlers);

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
void clear_thread_logger();
/// The actor that CAF's own scheduler, or a thread of the actor's own, runs on this thread; 0 for none.
caf::actor_id actor_on_this_thread();
/// The requests whose responses the actor still expects; nothing where CAF answers every request anyway. Call it on
/// the actor's own thread.
std::optional<std::set<std::uint64_t>> expected_responses(caf::scheduled_actor& self);
/// The system can spawn actors by the name of their type.
bool has_actor_types(const caf::actor_system& system);
/// What a `caf::error` carries of a failure beside its code, and the way back.
caf::message context_of(const status& failure);
status status_from(errc code, const caf::message& context);
/// The exit reason for an exception. CAF's own handler prints it to standard output, and may leave its text out.
caf::error reason_for(std::exception_ptr& thrown);
/// Neither a normal end nor a shutdown that was asked for.
bool is_failure(const caf::error& reason);

}  // namespace comm::detail::compat
