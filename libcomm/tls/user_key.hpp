#pragma once

#include "libcomm/key.hpp"

namespace comm::detail {

/// A key that a person has chosen. Whoever records one handshake can test guesses at it without limit.
struct user_key {
  /// 128 bits in hexadecimal, which is the least that RFC 9257 allows.
  static constexpr std::size_t least_length = 32;

  /// Throws `comm::error` if the key is too short for use beyond loopback. `name` is such as "COMM_KEY".
  void require_long(std::string_view name, std::string_view address) const;

  secret_key secret{};
  std::size_t length = 0;
};

/// Throws `comm::error` for an empty text.
user_key key_from_user(std::string_view text);

}  // namespace comm::detail
