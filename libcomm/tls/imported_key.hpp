// The pre-shared key of one pair, derived from a key that many hold, as in RFC 9258. The identity names both ends, so a
// handshake cannot be reflected to its sender or passed on to a third holder (RFC 9257, section 4.1).
#pragma once

#include <optional>

#include "libcomm/key.hpp"

namespace comm::detail::tls {

/// What a client says of itself. It travels in clear, and the handshake fails if it is changed.
struct client_name {
  std::uint64_t id = 0;
  /// Which of the server's keys the client holds.
  std::uint8_t key_index = 0;
};

/// RFC 9258's ImportedIdentity, for TLS 1.3 with SHA-256.
bytes imported_identity(const client_name& client, bytes_view context);

/// Nothing unless `identity` was made for `context`.
std::optional<client_name> client_in(bytes_view identity, bytes_view context);

/// Throws `comm::error`.
secret_key import_key(const secret_key& shared, bytes_view identity);

}  // namespace comm::detail::tls
