#include "libcomm/tls/openssl.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>

#include <comm/status.hpp>

namespace comm::detail::tls {

void start_openssl() {
  // A job in a global variable, or a loop on another thread, still encrypts while exit handlers run.
  require(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1, "start OpenSSL");
}

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

void require(bool succeeded, std::string_view action) {
  if (succeeded) return;
  const errc code = ERR_GET_REASON(ERR_peek_last_error()) == ERR_R_MALLOC_FAILURE ? errc::exhausted : errc::system;
  throw error{code, "cannot " + std::string{action} + ": " + take_openssl_error()};
}

}  // namespace comm::detail::tls
