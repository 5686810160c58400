#include "libcomm/key.hpp"

#include <sodium.h>

#include <comm/status.hpp>

namespace comm::detail {
namespace {

void start_sodium() {
  static const int outcome = sodium_init();
  if (outcome < 0) throw error{errc::system, "cannot start libsodium"};
}

const unsigned char* raw(const std::byte* data) {
  return reinterpret_cast<const unsigned char*>(data);
}

}  // namespace

void fill_random(std::span<std::byte> target) {
  start_sodium();
  randombytes_buf(target.data(), target.size());
}

secret_key key_from_text(std::string_view text) {
  return prove({}, "libcomm key", {bytes_of_text(text)});
}

proof prove(const secret_key& key, std::string_view purpose, std::initializer_list<bytes_view> parts) {
  start_sodium();
  proof result{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, raw(key.data()), key.size(), result.size());
  const auto add = [&](bytes_view part) {
    const std::uint64_t size = part.size();
    crypto_generichash_update(&state, raw(bytes_of(size).data()), sizeof size);
    if (size != 0) crypto_generichash_update(&state, raw(part.data()), size);
  };
  add(bytes_of_text(purpose));
  for (const auto part : parts) add(part);
  crypto_generichash_final(&state, reinterpret_cast<unsigned char*>(result.data()), result.size());
  return result;
}

std::uint64_t fingerprint_of(bytes_view data) {
  const proof hash = prove({}, "fingerprint", {data});
  return byte_reader{hash}.get<std::uint64_t>();
}

bool same_proof(const proof& a, const proof& b) noexcept {
  return sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace comm::detail
