// What two workers say in their handshake (libcomm/tls/handshake.hpp), and where a worker listens.
#pragma once

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

/// Which process a worker lives in.
struct process_name {
  std::uint64_t host = 0;
  std::uint64_t pid_namespace = 0;
  std::int64_t pid = 0;

  static process_name of(const identity& self);
  /// Whether `other` is another process that a pidfd can watch from here.
  [[nodiscard]] bool can_watch(const process_name& other) const noexcept {
    return host == other.host && pid_namespace != 0 && pid_namespace == other.pid_namespace && pid != other.pid;
  }
};

/// Within a host the first connection carries the frames. Between hosts it stays silent, and a second one does.
enum class connection_role : std::uint64_t { first, second };

/// The caller's id and its kind of key are its name in TLS.
struct link_request {
  process_name process;
  connection_role which = connection_role::first;
};

enum class link_reply : std::uint8_t {
  refused,
  accepted,
  later,  ///< another connection between the two is being made, or has yet to end
};

/// The driver's part of a worker's address.
struct listen_addresses {
  process_name process;
  ip_port loopback;
  /// For other hosts.
  std::vector<ip_port> places;

  [[nodiscard]] bytes encode() const;
  static std::optional<listen_addresses> decode(bytes_view data);
};

}  // namespace comm::detail::tcp
