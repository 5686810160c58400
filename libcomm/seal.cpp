#include "libcomm/seal.hpp"

#include <openssl/evp.h>

#include <algorithm>

#include "libcomm/tls/openssl.hpp"

namespace comm::detail {
namespace {

using namespace tls;

/// A sealed secret is a nonce, a tag and the ciphertext of AES-256-GCM.
constexpr std::size_t nonce_size = 12;
constexpr std::size_t tag_size = 16;
using gcm_tag = std::array<std::byte, tag_size>;
using cipher_state = owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free>;

enum class direction { decrypt, encrypt };

/// Transforms `text` in place. The tag is the caller's to set or get.
cipher_state run_cipher(direction way, const secret_key& key, bytes_view nonce, std::span<std::byte> text) {
  const secret_key derived = prove(key, "seal", {});
  start_openssl();
  cipher_state state{EVP_CIPHER_CTX_new()};
  int size = 0;
  require(
      state &&
          EVP_CipherInit_ex2(state.get(), EVP_aes_256_gcm(), octets(derived), octets(nonce), static_cast<int>(way),
                             nullptr) == 1 &&
          EVP_CipherUpdate(state.get(), writable_octets(text), &size, octets(text), static_cast<int>(text.size())) == 1,
      "use AES-GCM");
  return state;
}

bool finish(const cipher_state& state) {
  std::array<std::byte, EVP_MAX_BLOCK_LENGTH> nothing{};
  int size = 0;
  return EVP_CipherFinal_ex(state.get(), writable_octets(nothing), &size) == 1;
}

}  // namespace

bytes seal(const secret_key& key, bytes_view secret) {
  bytes sealed(nonce_size + tag_size + secret.size());
  const auto nonce = std::span{sealed}.first(nonce_size);
  const auto text = std::span{sealed}.last(secret.size());
  fill_random(nonce);
  std::ranges::copy(secret, text.begin());
  const auto state = run_cipher(direction::encrypt, key, nonce, text);
  require(finish(state) && EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_AEAD_GET_TAG, tag_size, &sealed[nonce_size]) == 1,
          "use AES-GCM");
  return sealed;
}

std::optional<bytes> unseal(const secret_key& key, bytes_view sealed) {
  byte_reader in{sealed};
  const bytes_view nonce = in.get_raw(nonce_size);
  auto tag = in.get<gcm_tag>();
  if (!in.ok()) return std::nullopt;
  bytes secret{in.rest().begin(), in.rest().end()};
  const auto state = run_cipher(direction::decrypt, key, nonce, secret);
  require(EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_AEAD_SET_TAG, tag_size, tag.data()) == 1, "use AES-GCM");
  if (!finish(state)) return std::nullopt;
  return secret;
}

}  // namespace comm::detail
