// TLS records on a TCP connection, beneath its frames.
#pragma once

#include "libcomm/tls/session.hpp"
#include "transports/tcp/buffer_pool.hpp"

namespace comm::detail::tcp {

/// The frames to ask for under encryption. Each is sealed whole and takes one system call. At this size it is still in
/// the cache when it has been decrypted; smaller ones cost more system calls than they save.
inline constexpr std::size_t max_encrypted_frame = (std::size_t{512} << 10) + 256;

/// Encrypts a stream and writes it to a socket. A record cannot be made again, so it keeps those that the kernel
/// leaves.
class record_writer {
public:
  record_writer(int socket, buffer_pool& pool, tls::session& tls) noexcept : socket_{socket}, pool_{pool}, tls_{tls} {}

  /// Takes all of the pieces, which are at most a frame and what was gathered before it. No records may be waiting.
  void write(std::initializer_list<bytes_view> pieces);
  /// Offers the kernel the waiting records again.
  void flush();
  /// Tells the peer why the session has failed, if the kernel takes that at once.
  void send_alert();

  [[nodiscard]] bool is_empty() const noexcept { return sealed_.size() == 0; }
  /// The errno that has ended the connection, or 0.
  [[nodiscard]] int failure() const noexcept { return failure_; }

private:
  int socket_;
  buffer_pool& pool_;
  tls::session& tls_;
  buffer_pool::buffer sealed_;
  int failure_ = 0;
};

}  // namespace comm::detail::tcp
