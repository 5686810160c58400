// Actors without a mailbox, which pass what they are sent to the rank's shard actor. Any thread.
#pragma once

#include "actors/shards/label.hpp"
#include "actors/shards/shards_protocol.hpp"

namespace comm::detail {

/// Links to it stay within the process, and it ends with its last handle.
template <class Base = compat::proxy_base>
class stand_in : public Base {
public:
  using Base::Base;
  stand_in(const stand_in&) = delete;
  stand_in& operator=(const stand_in&) = delete;
  ~stand_in() override {
    if (this->has_observers()) this->end(caf::make_error(caf::exit_reason::unreachable));
  }

  [[nodiscard]] std::size_t longest_run() const noexcept final { return 0; }

private:
  void on_link(typename Base::link_change /*change*/, caf::abstract_actor& /*local*/) final {}
};

/// What the application holds for a key. Its address is its `delivery_promise` in one byte, and then its label.
class keyed_handle final : public stand_in<key_handle> {
public:
  keyed_handle(caf::actor_config& config, std::string address, std::shared_ptr<keyed_home> home,
               std::shared_ptr<const client_link> link);

  /// Throws `comm::error` for a malformed address.
  static caf::strong_actor_ptr make(std::string address, keyed_home& home, std::shared_ptr<const client_link> link);
  static const keyed_handle& of(const caf::strong_actor_ptr& handle) noexcept {
    return *static_cast<const keyed_handle*>(handle->get());
  }

  void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) override;

  [[nodiscard]] std::string_view label() const noexcept { return address().substr(1); }
  [[nodiscard]] delivery_promise promise() const noexcept { return static_cast<delivery_promise>(address()[0]); }
  [[nodiscard]] shard_id shard() const noexcept { return shard_; }
  [[nodiscard]] const std::shared_ptr<const client_link>& link() const noexcept { return link_; }
  [[nodiscard]] send_throttle& throttle() const noexcept { return throttle_; }

private:
  send_throttle& throttle_;
  std::shared_ptr<keyed_home> home_;
  std::shared_ptr<const client_link> link_;
  shard_id shard_;
};

/// The sender of one request, as the keyed actor sees it. It takes the response, which may have to wait for saves, and
/// passes other mail on to the requester.
class reply_port final : public stand_in<> {
public:
  reply_port(caf::actor_config& config, recipient<key_orders> orders) : stand_in{config}, orders_{std::move(orders)} {}
  reply_port(const reply_port&) = delete;
  reply_port& operator=(const reply_port&) = delete;
  ~reply_port() override;

  static caf::strong_actor_ptr make(const keyed_home& home);
  /// Before anybody else has its handle.
  void open(std::uint64_t ticket, caf::strong_actor_ptr requester) noexcept {
    ticket_ = ticket;
    requester_ = std::move(requester);
  }
  /// The id that the request has for the keyed actor.
  static caf::message_id request_id() noexcept { return caf::make_message_id(1); }

  void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) override;

private:
  recipient<key_orders> orders_;
  std::uint64_t ticket_ = 0;
  caf::strong_actor_ptr requester_;
  /// Only for the destructor. The shard actor takes no second answer for a ticket.
  std::atomic<bool> is_answered_{false};
};

/// What the `keyed_message`s of other processes are addressed to, for their credit. Each rank has two, under ids that
/// all know.
class gateway final : public stand_in<> {
public:
  /// For keyed mail, whose credit returns as the keyed actors get through it.
  static constexpr caf::actor_id mail_id = caf::actor_id{1} << 61;
  /// For all else, whose credit returns at once, so that answers never wait behind mail.
  static constexpr caf::actor_id control_id = mail_id + 1;

  gateway(caf::actor_config& config, recipient<key_orders> orders) : stand_in{config}, orders_{std::move(orders)} {}

  /// On the loop, or before it first turns. The worker keeps them.
  static void open_both(const keyed_home& home);

  void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) override;

private:
  recipient<key_orders> orders_;
};

}  // namespace comm::detail
