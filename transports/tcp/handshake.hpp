// The handshake between two workers:
//
//   listener: greeting       its id and a challenge
//   dialler:  auth_request   its id, a challenge and its proof
//   listener: auth_reply     the result and its proof
//
// A dialler sends nothing to the wrong listener, and a listener sends its proof only to a caller that has the key.
#pragma once

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

/// Starts each side's first message, in every wire version.
struct preamble {
  std::uint32_t magic = 0x70637463;  // "ctcp"
  std::uint32_t version = wire_version;

  bool operator==(const preamble&) const = default;
};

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

using nonce = std::array<std::uint64_t, 2>;

struct greeting {
  preamble start;
  worker_id id = 0;
  nonce challenge{};
};

/// Within a host the first connection carries the frames. Between hosts it stays silent, and a second one does.
enum class connection_role : std::uint32_t { first, second };

struct auth_request {
  preamble start;
  worker_id id = 0;
  process_name process;
  std::uint32_t is_guest = 0;
  connection_role which = connection_role::first;
  nonce challenge{};
  proof signature{};

  [[nodiscard]] proof sign(const secret_key& key, const greeting& greeted) const;
};

enum class auth_result : std::uint8_t {
  accepted,
  refused,
  later,      ///< another connection between the two is being made, or has yet to end
  wrong_key,  ///< the only answer without a proof
};

struct auth_reply {
  auth_result given = auth_result::wrong_key;
  proof signature{};

  [[nodiscard]] proof sign(const secret_key& key, const auth_request& request) const;
};

/// Collects one message, and reads nothing beyond it.
template <plain Message>
class message_reader {
  static_assert(std::has_unique_object_representations_v<Message>, "padding would leak memory to the wire");

public:
  /// Gives the connection's end, as `end_of` does, if that came before the whole message.
  std::optional<int> read(int socket) {
    while (!complete()) {
      const auto count = ::recv(socket, reinterpret_cast<std::byte*>(&message_) + size_, sizeof message_ - size_, 0);
      if (count == 0) return 0;
      if (count < 0) return would_block(errno) ? std::nullopt : std::optional{errno};
      size_ += static_cast<std::size_t>(count);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool complete() const noexcept { return size_ == sizeof message_; }
  /// What has not arrived yet has its default value.
  [[nodiscard]] const Message& message() const noexcept { return message_; }

private:
  Message message_;
  std::size_t size_ = 0;
};

/// A listener waits at least this long for a caller's request.
inline constexpr duration min_handshake_timeout = std::chrono::seconds{1};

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
