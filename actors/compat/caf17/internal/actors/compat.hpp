// The CAF internals that libcomm's own actors use, on CAF 0.17.
#pragma once

#include <caf/actor_proxy.hpp>
#include <caf/mailbox_element.hpp>

#include <comm/detail/type_table.hpp>

#include "actors/loop/envelopes.hpp"

COMM_LOCAL_TYPE(comm::detail::call_message)

namespace comm::detail::compat {

/// Is woken on one context, whoever wakes it.
class pinned_actor : public caf::event_based_actor {
public:
  pinned_actor(caf::actor_config& config, compat::context* place) : event_based_actor{config}, place_{place} {}

  using abstract_actor::enqueue;
  void enqueue(caf::mailbox_element_ptr element, compat::context* /*waker*/) override {
    event_based_actor::enqueue(std::move(element), place_);
  }
  void launch(compat::context* /*spawner*/, bool lazy, bool hide) override {
    event_based_actor::launch(place_, lazy, hide);
  }

private:
  compat::context* place_;
};

class proxy_base : public caf::actor_proxy {
public:
  explicit proxy_base(caf::actor_config& config) : actor_proxy{config} { setf(is_proxy_flag); }

  virtual void forward(caf::mailbox_element_ptr element) = 0;

  using abstract_actor::enqueue;
  void enqueue(caf::mailbox_element_ptr element, context* /*waker*/) final { forward(std::move(element)); }
  /// CAF's registries only borrow libcomm's proxies, and have no say in their end.
  void kill_proxy(context* /*waker*/, caf::error /*reason*/) final {}
  /// Fires monitors and links.
  void end(caf::error reason) { cleanup(std::move(reason), nullptr); }

  /// A bit that CAF leaves unused.
  static constexpr int is_proxy_flag = 0x00010000;
};

inline bool is_proxy(const caf::abstract_actor& actor) noexcept {
  return actor.getf(proxy_base::is_proxy_flag);
}

inline bool has_ended(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_terminated_flag);
}

inline bool is_blocking(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_blocking_flag);
}

/// Not hidden, as CAF's own actors and libcomm's are.
inline bool is_users(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_registered_flag);
}

inline std::string name_of(const caf::abstract_actor& actor) {
  const auto* named = dynamic_cast<const caf::monitorable_actor*>(&actor);
  return named != nullptr ? named->name() : "actor";
}

template <class... Values>
caf::mailbox_element_ptr make_element(caf::strong_actor_ptr sender, caf::message_id id, Values&&... values) {
  return caf::make_mailbox_element(std::move(sender), id, {}, std::forward<Values>(values)...);
}

/// Wakes the actor where it lives.
inline void deliver(caf::abstract_actor& receiver, caf::mailbox_element_ptr element) {
  receiver.enqueue(std::move(element), nullptr);
}

inline const content& content_of(const caf::mailbox_element& element) {
  return element.content();
}

/// Composed actors and streams, which libcomm does not carry.
inline bool has_forwarding_stages(const caf::mailbox_element& element) noexcept {
  return !element.stages.empty();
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
