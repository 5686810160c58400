#pragma once

#include <optional>

#include "libcomm/tls/session.hpp"

namespace comm::detail::ofi {

/// TLS for the frames to and from one peer. Each direction is a session of its own, whose server is the receiver, so
/// the two sides need not agree on roles. The first two flights take the control link, and the third the first frame.
class frame_cipher {
public:
  /// The most that `seal` adds to a frame of up to one record.
  static constexpr std::size_t overhead = sizeof(std::uint16_t) + tls::session::sealed_size(0);

  /// These three throw `comm::error`.
  frame_cipher(const secret_key& inbound_key, const secret_key& outbound_key);
  /// Gives the server's flight.
  bytes on_client_hello(bytes_view flight);
  void on_server_hello(bytes_view flight);

  bytes take_client_hello() { return outbound_.take_output(); }

  /// Gives how many bytes it wrote to `room`. Throws `comm::error`.
  std::size_t seal(bytes_view head, bytes_view body, std::span<std::byte> room, bytes& scratch);
  /// Gives the frame, in `room`. Throws `comm::error` unless `sealed` is exactly what the peer sealed next.
  bytes_view open(bytes_view sealed, std::span<std::byte> room);

private:
  tls::session inbound_;
  tls::session outbound_;
};

}  // namespace comm::detail::ofi
