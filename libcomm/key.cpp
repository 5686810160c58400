#include "libcomm/key.hpp"

// The EVP interface takes over a millisecond to start, which every rank would pay, also in a job on one host.
#define OPENSSL_API_COMPAT 10101
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include <algorithm>

#include "libcomm/os/descriptor.hpp"
#include "libcomm/tls/openssl.hpp"

namespace comm::detail {
namespace {

/// One of the two passes of HMAC-SHA256 (RFC 2104).
proof keyed_hash(const secret_key& key, std::byte pad, bytes_view text) {
  std::array<std::byte, SHA256_CBLOCK> block{};
  std::ranges::copy(key, block.begin());
  for (std::byte& each : block) each ^= pad;
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, block.data(), block.size());
  SHA256_Update(&state, text.data(), text.size());
  proof hash{};
  SHA256_Final(tls::writable_octets(hash), &state);
  return hash;
}

}  // namespace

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
  return keyed_hash(key, std::byte{0x5c}, keyed_hash(key, std::byte{0x36}, text.view()));
}

std::uint64_t fingerprint_of(bytes_view data) {
  const proof hash = prove({}, "fingerprint", {data});
  return byte_reader{hash}.get<std::uint64_t>();
}

bool same_proof(const proof& a, const proof& b) noexcept {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace comm::detail
