// What mail needs to know of actors by key, which are a higher layer's.
#pragma once

#include "actors/runtime/loop_actor.hpp"

namespace comm::detail {

/// A handle for a key. It is encoded as its address, and the receiver makes one of its own from that.
class key_handle : public compat::proxy_base {
public:
  /// The ids of such handles have this bit.
  static constexpr caf::actor_id id_bit = caf::actor_id{1} << 62;

  key_handle(caf::actor_config& config, std::string address) : proxy_base{config}, address_{std::move(address)} {}

  /// Null for any other actor.
  static const key_handle* behind(const caf::strong_actor_ptr& handle) noexcept {
    return handle && (handle->id() & id_bit) != 0 ? dynamic_cast<const key_handle*>(handle->get()) : nullptr;
  }
  [[nodiscard]] std::string_view address() const noexcept { return address_; }

private:
  std::string address_;
};

namespace msg {

/// What a peer's `send_packed` has sent.
struct packed_arrived {
  int peer;
  caf::actor_id to;
  bytes_view content;
  std::vector<caf::strong_actor_ptr> handles;
  caf::strong_actor_ptr sender;

  void own(message_storage& storage) { storage.copy(content); }
};

}  // namespace msg

/// The rank's keyed actors. On the loop.
class key_service {
public:
  virtual void take(msg::packed_arrived&& mail) = 0;
  /// Throws `comm::error`.
  virtual caf::strong_actor_ptr handle_at(std::string_view address) = 0;
  /// Mail and saves that have been accepted, and are in no mailbox and no endpoint.
  [[nodiscard]] virtual std::size_t held_mail() const = 0;

protected:
  ~key_service() = default;
};

}  // namespace comm::detail
