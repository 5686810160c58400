#include "libcomm/seal.hpp"

#include <sodium.h>

namespace comm::detail {
namespace {

constexpr std::size_t nonce_size = crypto_secretbox_NONCEBYTES;
constexpr std::size_t overhead = nonce_size + crypto_secretbox_MACBYTES;

unsigned char* writable(bytes& data) {
  return reinterpret_cast<unsigned char*>(data.data());
}

const unsigned char* readable(bytes_view data) {
  return reinterpret_cast<const unsigned char*>(data.data());
}

}  // namespace

bytes seal(const secret_key& key, bytes_view secret) {
  bytes sealed(overhead + secret.size());
  fill_random(std::span{sealed}.first(nonce_size));
  crypto_secretbox_easy(writable(sealed) + nonce_size, readable(secret), secret.size(), readable(sealed),
                        readable(prove(key, "seal", {})));
  return sealed;
}

std::optional<bytes> unseal(const secret_key& key, bytes_view sealed) {
  if (sealed.size() < overhead) return std::nullopt;
  bytes secret(sealed.size() - overhead);
  if (crypto_secretbox_open_easy(writable(secret), readable(sealed) + nonce_size, sealed.size() - nonce_size,
                                 readable(sealed), readable(prove(key, "seal", {}))) != 0)
    return std::nullopt;
  return secret;
}

}  // namespace comm::detail
