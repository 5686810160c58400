// The CAF internals that libcomm's own actors use, on CAF 0.17.
#pragma once

#include <caf/actor_proxy.hpp>
#include <caf/default_attachable.hpp>
#include <caf/mailbox_element.hpp>

#include <comm/detail/type_table.hpp>

#include "libcomm/address.hpp"
#include "libcomm/recycled.hpp"

namespace comm::detail::compat {

/// What CAF gives to `enqueue`.
using waker_context = caf::execution_unit;

/// Overrides nothing, and so shows `resume` which functions CAF's own actors have.
class stock_actor : public caf::event_based_actor {
public:
  explicit stock_actor(caf::actor_config& config);
};

/// Is woken on one context, whoever wakes it.
class pinned_actor : public stock_actor {
public:
  pinned_actor(caf::actor_config& config, compat::context* place) : stock_actor{config}, place_{place} {}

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
  explicit proxy_base(caf::actor_config& config) : actor_proxy{config} {}

  virtual void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) = 0;
  /// The most messages that it takes as one run.
  [[nodiscard]] virtual std::size_t longest_run() const noexcept = 0;

  using abstract_actor::enqueue;
  void enqueue(caf::mailbox_element_ptr element, context* waker) final { forward(std::move(element), waker); }
  /// CAF's registries only borrow libcomm's proxies, and have no say in their end.
  void kill_proxy(context* /*waker*/, caf::error /*reason*/) final {}
  /// It is monitored or linked.
  [[nodiscard]] bool has_observers() const {
    const std::lock_guard lock{mtx_};
    return attachables_head_ != nullptr;
  }
  /// Fires monitors and links.
  void end(caf::error reason) { cleanup(std::move(reason), nullptr); }

  void add_link(caf::abstract_actor* other) final {
    mirror_link(*other);
    on_link(link_change::made, *other);
  }
  void remove_link(caf::abstract_actor* other) final {
    mirror_unlink(*other);
    on_link(link_change::removed, *other);
  }
  /// What the peer has done on its side, which must not be told back to it.
  void mirror_link(caf::abstract_actor& local) { actor_proxy::add_link(&local); }
  void mirror_unlink(caf::abstract_actor& local) { actor_proxy::remove_link(&local); }
  /// Drops the link to a local actor that has ended. True if the peer knows of the link, as it always does here.
  bool forget_link(const caf::actor_addr& ended) {
    detach(caf::default_attachable::observe_token{ended, caf::default_attachable::link});
    return true;
  }

protected:
  enum class link_change { made, removed };
  virtual void on_link(link_change change, caf::abstract_actor& local) = 0;
};

/// Not hidden, as CAF's own actors and libcomm's are.
inline bool is_users(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_registered_flag);
}

inline std::string name_of(const caf::abstract_actor& actor) {
  const auto* named = dynamic_cast<const caf::monitorable_actor*>(&actor);
  return named != nullptr ? named->name() : "actor";
}

/// As CAF's own element for one value, but from a free list: malloc would cost a tenth of a completion's time.
template <class Value>
class recycled_element final : public caf::mailbox_element,
                               public caf::detail::tuple_vals_impl<caf::type_erased_tuple, Value>,
                               public recycled<recycled_element<Value>> {
public:
  template <class Given>
  recycled_element(caf::strong_actor_ptr from, caf::message_id id, Given&& value)
      : mailbox_element{std::move(from), id, {}},
        caf::detail::tuple_vals_impl<caf::type_erased_tuple, Value>{std::forward<Given>(value)} {}

  caf::type_erased_tuple& content() override { return *this; }
  [[nodiscard]] const caf::type_erased_tuple& content() const override { return *this; }
  caf::message move_content_to_message() override { return caf::make_message(std::move(std::get<0>(this->data()))); }
  [[nodiscard]] caf::message copy_content_to_message() const override {
    return caf::make_message(std::get<0>(this->data()));
  }
};

template <class Value>
caf::mailbox_element_ptr make_element(caf::strong_actor_ptr sender, caf::message_id id, Value&& value) {
  return caf::mailbox_element_ptr{
      new recycled_element<std::decay_t<Value>>{std::move(sender), id, std::forward<Value>(value)}};
}

template <class... Values>
caf::mailbox_element_ptr make_element(caf::strong_actor_ptr sender, caf::message_id id, Values&&... values) {
  return caf::make_mailbox_element(std::move(sender), id, {}, std::forward<Values>(values)...);
}

inline caf::mailbox_element_ptr element_with(caf::message values, caf::message_id id = caf::make_message_id()) {
  return caf::make_mailbox_element(nullptr, id, {}, std::move(values));
}

/// A handler for a response of any types, which it finds in its actor's current mail.
class any_response : public caf::detail::behavior_impl {
public:
  any_response() noexcept { begin_ = end_ = nullptr; }

  using behavior_impl::invoke;
  caf::match_case::result invoke(caf::detail::invoke_result_visitor& visitor,
                                 caf::type_erased_tuple& /*values*/) final {
    on_response();
    visitor(caf::unit);
    return caf::match_case::match;
  }

protected:
  virtual void on_response() = 0;
};

/// Of an entry in an actor's table of response handlers.
inline caf::behavior& behavior_in(caf::behavior& entry) noexcept {
  return entry;
}

inline bool has_printed_help(const caf::actor_system_config& config) noexcept {
  return config.cli_helptext_printed;
}

inline const content& content_of(const caf::mailbox_element& element) {
  return element.content();
}

/// Composed actors and streams, which libcomm does not carry.
inline bool has_forwarding_stages(const caf::mailbox_element& element) noexcept {
  return !element.stages.empty();
}

/// The process id and the host id that a node was made of, or zeros.
std::pair<std::uint32_t, caf::node_id::default_data::host_id_type> parts_of(const caf::node_id& node);

}  // namespace comm::detail::compat
