#include "libcomm/tls/user_key.hpp"

#include <comm/status.hpp>

namespace comm::detail {

void user_key::require_long(std::string_view name, std::string_view address) const {
  if (length >= least_length) return;
  throw error{errc::invalid_argument, std::string{name} + " is short enough to be guessed: " + std::string{address} +
                                          " is not loopback, so it needs " + std::to_string(least_length) +
                                          " characters, and it has " + std::to_string(length) +
                                          "; make one with: head -c 32 /dev/urandom | base64"};
}

user_key key_from_user(std::string_view text) {
  if (text.empty()) throw error{errc::invalid_argument, "the key is empty, and would admit anybody"};
  return {key_from_text(text), text.size()};
}

}  // namespace comm::detail
