// The handshake that starts every TCP connection: between workers, to a rendezvous and to `comm::listen`.
//
//   listener: greeting   in clear: the service, the wire version, its id and a nonce
//   both:     TLS 1.3    under a key derived from the shared one, the greeting and the caller's name
//   caller:   request    its COMM_ENCRYPTION, and what the service has it say
//   listener: reply      the same
//
// A caller sends nothing to the wrong listener. Neither side reads beyond the handshake, so clear data may follow it.
#pragma once

#include <comm/duration.hpp>

#include "libcomm/tls/session.hpp"

namespace comm::detail::tls {

enum class service : std::uint8_t { link, rendezvous, listen };

struct caller_terms {
  service kind = service::link;
  /// The listener that must answer; 0 for any.
  std::uint64_t listener_id = 0;
  secret_key key{};
  client_name name{};
  bool encryption = true;
  bytes request{};
};

struct listener_terms {
  service kind = service::link;
  std::uint64_t id = 0;
  std::vector<secret_key> keys{};
  bool encryption = true;
};

/// A listener gives a caller at least this long. A caller that is dropped later than this should dial again.
inline constexpr duration least_patience = std::chrono::milliseconds{100};

/// Works on a socket that it does not own. It never blocks, and only ever waits for input.
class handshake {
public:
  enum class stage : std::uint8_t {
    opening,       ///< a caller waits for the greeting, and a listener for the first proof of the key
    key_exchange,  ///< the rest of TLS is under way
    message,       ///< waits for the request or the reply
    complete,      ///< a listener has yet to call `reply`
    failed,
  };

  /// No record of a handshake may be longer.
  static constexpr std::size_t longest_record = 1024;

  /// The socket may still be connecting.
  handshake(int socket, caller_terms terms);
  /// Sends the greeting.
  handshake(int socket, const listener_terms& terms);

  /// Handles the input that has come, and gives the stage that this led to.
  stage advance();
  [[nodiscard]] stage reached() const noexcept { return stage_; }

  /// `errc::refused` for another key, `version_mismatch` for another wire version, `mismatch` for another
  /// COMM_ENCRYPTION, `not_found` for another program or listener, and `unreachable` if the connection ended.
  /// A listener completes in spite of a `mismatch`, so that it can name the caller and reply.
  [[nodiscard]] const status& failure() const noexcept { return failure_; }
  /// If the connection ended: its errno, or 0 if the other side closed it.
  [[nodiscard]] std::optional<int> hang_up() const noexcept { return hang_up_; }

  /// These are for a complete handshake. The message is the other side's request or reply.
  [[nodiscard]] bytes_view message() const noexcept { return bytes_view{message_}.subspan(1); }
  [[nodiscard]] const std::shared_ptr<session>& tls() const noexcept { return tls_; }
  /// False if the caller has gone.
  bool reply(bytes_view message) { return send_message(message); }

private:
  /// False if no input has come.
  bool read_up_to(std::size_t size);
  void check_greeting(const caller_terms& call);
  [[nodiscard]] std::size_t record_size() const noexcept;
  void check_record();
  void on_record();
  void on_message();
  bool send_message(bytes_view message);
  bool send(bytes_view data);
  void fail(status why);
  void on_hang_up(int number);

  int socket_;
  bool encryption_;
  /// Empty at a listener.
  std::optional<caller_terms> call_;
  std::vector<secret_key> listener_keys_;
  bytes greeting_;
  /// A listener makes it only for a whole first record, so a silent caller costs next to nothing.
  std::shared_ptr<session> tls_;
  stage stage_ = stage::opening;
  bytes input_;
  bytes message_;
  status failure_;
  std::optional<int> hang_up_;
};

/// The listener's first message, with a new nonce.
bytes make_greeting(service kind, std::uint64_t listener_id, std::uint32_t version);

}  // namespace comm::detail::tls
