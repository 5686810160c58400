#include "libcomm/tls/imported_key.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/tls1.h>

#include <algorithm>

#include "libcomm/tls/openssl.hpp"

namespace comm::detail::tls {
namespace {

constexpr std::size_t hkdf_sha256 = 1;

void put_big_endian(byte_writer& out, std::size_t number) {
  out.put(std::array{static_cast<std::uint8_t>(number >> 8U), static_cast<std::uint8_t>(number)});
}

/// The HkdfLabel of RFC 8446, section 7.1.
bytes label_for(bytes_view identity) {
  constexpr std::string_view label = "tls13 derived psk";
  secret_key hash{};
  require(
      EVP_Q_digest(nullptr, "SHA256", nullptr, identity.data(), identity.size(), writable_octets(hash), nullptr) == 1,
      "hash a TLS identity");
  byte_writer out;
  put_big_endian(out, sizeof(secret_key));
  for (const bytes_view part : {bytes_of_text(label), bytes_view{hash}}) {
    out.put(static_cast<std::uint8_t>(part.size()));
    out.put_raw(part);
  }
  return out.take();
}

}  // namespace

bytes imported_identity(const client_name& client, bytes_view context) {
  byte_writer out;
  put_big_endian(out, sizeof client.id + sizeof client.key_index);
  out.put(client.id);
  out.put(client.key_index);
  put_big_endian(out, context.size());
  out.put_raw(context);
  put_big_endian(out, TLS1_3_VERSION);
  put_big_endian(out, hkdf_sha256);
  return out.take();
}

std::optional<client_name> client_in(bytes_view identity, bytes_view context) {
  byte_reader in{identity};
  in.get<std::uint16_t>();
  const client_name client{in.get<std::uint64_t>(), in.get<std::uint8_t>()};
  if (!std::ranges::equal(identity, imported_identity(client, context))) return std::nullopt;
  return client;
}

secret_key import_key(const secret_key& shared, bytes_view identity) {
  start_openssl();
  const owned<EVP_KDF, EVP_KDF_free> hkdf{EVP_KDF_fetch(nullptr, "HKDF", nullptr)};
  const owned<EVP_KDF_CTX, EVP_KDF_CTX_free> state{EVP_KDF_CTX_new(hkdf.get())};
  std::string digest = "SHA256";
  secret_key key = shared;
  bytes label = label_for(identity);
  const std::array parameters{OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
                              OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, key.data(), key.size()),
                              OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, label.data(), label.size()),
                              OSSL_PARAM_construct_end()};
  require(state && EVP_KDF_derive(state.get(), writable_octets(key), key.size(), parameters.data()) == 1,
          "derive a TLS key");
  return key;
}

}  // namespace comm::detail::tls
