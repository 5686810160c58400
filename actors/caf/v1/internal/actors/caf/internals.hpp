// The CAF internals that libcomm's own actors use, on CAF 1.
#pragma once

#include <caf/actor_proxy.hpp>
#include <caf/default_attachable.hpp>
#include <caf/mailbox_element.hpp>
#include <set>

#include <comm/detail/type_table.hpp>

#include "libcomm/address.hpp"

namespace comm::detail::compat {

/// What CAF gives to `enqueue`.
using waker_context = caf::scheduler;

/// Is woken on one context, whoever wakes it.
class pinned_actor : public caf::event_based_actor {
public:
  pinned_actor(caf::actor_config& config, compat::context* place) : event_based_actor{config}, place_{place} {}

  bool enqueue(caf::mailbox_element_ptr element, caf::scheduler* /*waker*/) override {
    return event_based_actor::enqueue(std::move(element), place_);
  }
  void launch(caf::scheduler* /*spawner*/, bool lazy, bool hide) override {
    event_based_actor::launch(place_, lazy, hide);
  }

private:
  compat::context* place_;
};

class proxy_base : public caf::actor_proxy {
public:
  explicit proxy_base(caf::actor_config& config) : actor_proxy{config} {}

  virtual void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) = 0;
  /// The most messages that it takes as one run.
  [[nodiscard]] virtual std::size_t longest_run() const noexcept = 0;

  [[nodiscard]] const char* name() const final { return "comm.proxy"; }
  bool enqueue(caf::mailbox_element_ptr element, caf::scheduler* waker) final {
    const bool is_alive = !is_terminated();
    forward(std::move(element), waker);
    return is_alive;
  }
  /// CAF's registries only borrow libcomm's proxies, and have no say in their end.
  void kill_proxy(caf::scheduler* /*waker*/, caf::error /*reason*/) final {}
  /// It is monitored or linked.
  [[nodiscard]] bool has_observers() const {
    const std::lock_guard lock{mtx_};
    return attachables_head_ != nullptr;
  }
  /// Fires monitors and links.
  void end(caf::error reason) { cleanup(std::move(reason), nullptr); }
  [[nodiscard]] caf::error fail_state() const {
    const std::lock_guard lock{mtx_};
    return fail_state_;
  }

  /// What the peer has done on its side, which must not be told back to it.
  void mirror_link(caf::abstract_actor& local) {
    if (const std::lock_guard lock{mtx_}; !local.getf(is_terminated_flag)) shared_links_.insert(local.id());
    add_link(&local);
  }
  void mirror_unlink(caf::abstract_actor& local) {
    remove_link(&local);
    const std::lock_guard lock{mtx_};
    shared_links_.erase(local.id());
  }
  /// Drops the link to a local actor that has ended. False if the peer does not know of the link, so that the exit
  /// must travel as mail.
  bool forget_link(const caf::actor_addr& ended) {
    detach(caf::default_attachable::observe_token{ended, caf::default_attachable::link});
    const std::lock_guard lock{mtx_};
    return ended.node() != home_system().node() || shared_links_.erase(ended.id()) != 0;
  }

  // CAF calls these two under this actor's lock.
  bool add_backlink(caf::abstract_actor* other) override {
    const bool added = actor_proxy::add_backlink(other);
    if (added && other->node() == home_system().node()) shared_links_.insert(other->id());
    return added;
  }
  bool remove_backlink(caf::abstract_actor* other) override {
    if (other->node() == home_system().node()) shared_links_.erase(other->id());
    return actor_proxy::remove_backlink(other);
  }

protected:
  /// CAF 1 tells an actor only of the links that others make to it, through `add_backlink`.
  enum class link_change { made, removed };
  virtual void on_link(link_change change, caf::abstract_actor& local) = 0;

private:
  void force_close_mailbox() final {}

  /// The local actors whose links the peer has too.
  std::set<caf::actor_id> shared_links_;
};

/// Not hidden, as CAF's own actors and libcomm's are.
inline bool is_users(const caf::abstract_actor& actor) noexcept {
  // CAF counts a blocking actor as running without marking it as registered.
  if (actor.getf(caf::abstract_actor::is_blocking_flag)) return !actor.getf(caf::abstract_actor::is_hidden_flag);
  return actor.getf(caf::abstract_actor::is_registered_flag);
}

inline std::string name_of(const caf::abstract_actor& actor) {
  return actor.name();
}

template <class... Values>
caf::mailbox_element_ptr make_element(caf::strong_actor_ptr sender, caf::message_id id, Values&&... values) {
  return caf::make_mailbox_element(std::move(sender), id, caf::make_message_nowrap(std::forward<Values>(values)...));
}

inline caf::mailbox_element_ptr element_with(caf::message values, caf::message_id id = caf::make_message_id()) {
  return caf::make_mailbox_element(nullptr, id, std::move(values));
}

/// A handler for a response of any types, which it finds in its actor's current mail.
class any_response : public caf::detail::behavior_impl {
public:
  using behavior_impl::invoke;
  bool invoke(caf::detail::invoke_result_visitor& visitor, caf::message& /*values*/) final {
    on_response();
    visitor(caf::unit);
    return true;
  }

protected:
  virtual void on_response() = 0;
};

/// Of an entry in an actor's table of response handlers.
inline caf::behavior& behavior_in(std::pair<caf::behavior, caf::disposable>& entry) noexcept {
  return entry.first;
}

inline bool has_printed_help(const caf::actor_system_config& config) noexcept {
  return config.helptext_printed();
}

inline const content& content_of(const caf::mailbox_element& element) {
  return element.payload;
}

/// CAF 1 has none.
inline bool has_forwarding_stages(const caf::mailbox_element& /*element*/) noexcept {
  return false;
}

/// The process id and the host id that a node was made of, or zeros.
std::pair<std::uint32_t, caf::node_id::default_data::host_id_type> parts_of(const caf::node_id& node);

}  // namespace comm::detail::compat
