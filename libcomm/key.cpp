#include "libcomm/key.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/random.h>

#include "libcomm/os/descriptor.hpp"
#include "libcomm/tls/openssl.hpp"

namespace comm::detail {

void fill_random(std::span<std::byte> target) {
  while (!target.empty()) {
    const auto size = ::getrandom(target.data(), target.size(), 0);
    if (size < 0 && errno != EINTR) system_failure("get random numbers").check();
    if (size > 0) target = target.subspan(static_cast<std::size_t>(size));
  }
}

secret_key key_from_text(std::string_view text) {
  return prove({}, "libcomm key", {bytes_of_text(text)});
}

proof prove(const secret_key& key, std::string_view purpose, std::initializer_list<bytes_view> parts) {
  byte_writer text;
  text.put_text(purpose);
  for (const auto part : parts) text.put_block(part);
  proof result{};
  tls::start_openssl();
  tls::require(EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(), tls::octets(text.view()),
                         text.view().size(), tls::writable_octets(result), result.size(), nullptr) != nullptr,
               "compute an HMAC");
  return result;
}

std::uint64_t fingerprint_of(bytes_view data) {
  const proof hash = prove({}, "fingerprint", {data});
  return byte_reader{hash}.get<std::uint64_t>();
}

bool same_proof(const proof& a, const proof& b) noexcept {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace comm::detail
