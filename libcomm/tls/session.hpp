// One end of a TLS 1.3 connection, from memory to memory. Its owner carries the bytes to the other end, whole and in
// order, in pieces of any size. Both ends hold a pre-shared key, and there are no certificates.
//
//   auto tls = session::client(key, context);     // at the other end: session::server({key}, context)
//   transmit(tls.take_output());                  // the client speaks first
//
//   // For each piece that arrives, in the handshake and after it:
//   while (const std::size_t size = tls.open(piece, plain)) deliver(plain.first(size));
//   transmit(tls.take_output());                  // the handshake's next flight or an alert; mostly nothing
//   if (!tls.failure().ok()) close();
//
//   // Once tls.is_established(), with session::sealed_size(head.size() + body.size()) bytes in `room`:
//   transmit(room.first(tls.seal(head, body, room)));
//
// The handshake has three flights, each under 512 bytes plus the context. What `seal` gave must be transmitted: it
// cannot be dropped and sealed again. The stream keeps no boundaries, but if each piece is the result of one `seal`,
// and `plain` is large enough, one `open` gives exactly that head and body. The end of the stream is not marked, so the
// owner says goodbye inside it. Keys are renewed as needed, without a reply from the other end.
#pragma once

#include <memory>
#include <vector>

#include <comm/status.hpp>

#include "libcomm/tls/imported_key.hpp"

namespace comm::detail::tls {

class session {
public:
  /// The most data in one record, and what a record adds to it.
  static constexpr std::size_t record_size = 16384;
  static constexpr std::size_t record_overhead = 22;

  /// `context` is public, at most 256 bytes, and equal at both ends. It names the protocol and the server, so that the
  /// handshake works with no other holder of the key. These two throw `comm::error` if OpenSSL fails.
  static session client(const secret_key& key, bytes_view context, const client_name& name = {});
  static session server(std::vector<secret_key> keys, bytes_view context);

  session(session&& other) noexcept;
  session& operator=(session&& other) noexcept;
  ~session();

  /// Takes bytes from the front of `input`, and gives how many bytes of authentic data it wrote to `plain`. It gives 0
  /// only when `input` is used up, the session has failed, or `plain` is empty. It keeps an incomplete record.
  std::size_t open(bytes_view& input, std::span<std::byte> plain);

  /// Room that is enough to seal `size` bytes.
  static constexpr std::size_t sealed_size(std::size_t size) noexcept {
    return size + (size / record_size + 2) * record_overhead + control_room;
  }
  /// Encrypts `head` and then `body`, and gives how many bytes it wrote to `room`; 0 if the session has failed.
  std::size_t seal(bytes_view head, bytes_view body, std::span<std::byte> room);

  /// What the session itself has to say to the other end.
  bytes take_output();

  /// The other end has proved the key.
  [[nodiscard]] bool is_established() const noexcept;
  /// `errc::refused` if the keys or contexts differ, and `errc::protocol_error` for bytes that the other end did not
  /// send. It is final. The message gives only the cause, such as "it has another key".
  [[nodiscard]] const status& failure() const noexcept;
  /// At a server that is established.
  [[nodiscard]] const client_name& client() const noexcept;

  /// Lowers the number of records after which `seal` renews its key.
  void renew_key_every(std::uint64_t records) noexcept;

private:
  /// For the handshake's last message and a key update, which may precede the data.
  static constexpr std::size_t control_room = 96;

  struct state;
  explicit session(std::unique_ptr<state> made) noexcept;

  std::unique_ptr<state> state_;
};

}  // namespace comm::detail::tls
