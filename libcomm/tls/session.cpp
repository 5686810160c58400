#include "libcomm/tls/session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <utility>

#include "libcomm/log.hpp"
#include "libcomm/tls/openssl.hpp"

namespace comm::detail::tls {
namespace {

/// AES-GCM is safe for 2^24.5 full records (RFC 8446, section 5.5).
constexpr std::uint64_t records_per_key = std::uint64_t{1} << 22;
/// Up to this, copying a head and a body together costs less than a second record.
constexpr std::size_t largest_joined = 4096;
constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};

/// The memory that OpenSSL reads and writes in place of a socket.
struct memory_port {
  bytes_view input;
  /// OpenSSL has asked for more than `input`.
  bool starved = false;
  /// Output goes here during `seal`, and otherwise to `output`.
  std::optional<std::span<std::byte>> room;
  bytes output;

  bool write(bytes_view data) {
    if (!room) {
      output.insert(output.end(), data.begin(), data.end());
      return true;
    }
    if (data.size() > room->size()) return false;
    copy_bytes(room->data(), data.data(), data.size());
    room = room->subspan(data.size());
    return true;
  }
};

int read_port(BIO* bio, char* target, std::size_t wanted, std::size_t* given) {
  auto& port = *static_cast<memory_port*>(BIO_get_data(bio));
  *given = std::min(wanted, port.input.size());
  copy_bytes(reinterpret_cast<std::byte*>(target), port.input.data(), *given);
  port.input = port.input.subspan(*given);
  port.starved = *given == 0;
  BIO_clear_retry_flags(bio);
  if (port.starved) BIO_set_retry_read(bio);
  return port.starved ? -1 : 1;
}

int write_port(BIO* bio, const char* data, std::size_t size, std::size_t* taken) {
  *taken = size;
  return static_cast<memory_port*>(BIO_get_data(bio))->write(bytes_of_text({data, size})) ? 1 : 0;
}

/// Both of these live as long as the process.
const BIO_METHOD* port_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "libcomm");
    require(made != nullptr, "set up TLS");
    BIO_meth_set_read_ex(made, read_port);
    BIO_meth_set_write_ex(made, write_port);
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

SSL_CTX* shared_configuration() {
  static SSL_CTX* const configuration = [] {
    start_openssl();
    owned<SSL_CTX, SSL_CTX_free> made{SSL_CTX_new(TLS_method())};
    require(made && SSL_CTX_set_min_proto_version(made.get(), TLS1_3_VERSION) == 1 &&
                SSL_CTX_set_max_proto_version(made.get(), TLS1_3_VERSION) == 1 &&
                SSL_CTX_set_ciphersuites(made.get(), "TLS_AES_128_GCM_SHA256") == 1 &&
                SSL_CTX_set1_groups_list(made.get(), "X25519") == 1 && SSL_CTX_set_num_tickets(made.get(), 0) == 1 &&
                SSL_CTX_set_block_padding(made.get(), 0) == 1,
            "set up TLS 1.3 with AES-GCM and X25519");
    // The host's openssl.cnf may have set these.
    SSL_CTX_clear_options(made.get(), SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_session_cache_mode(made.get(), SSL_SESS_CACHE_OFF);
    // A session keeps its buffers, so that a worker that is short of memory can still read and write.
    SSL_CTX_clear_mode(made.get(), SSL_MODE_RELEASE_BUFFERS);
    return made.release();
  }();
  return configuration;
}

/// The form in which OpenSSL takes a pre-shared key. Null on failure, because no exception may pass through OpenSSL.
SSL_SESSION* as_psk(SSL* ssl, const secret_key& shared, bytes_view identity) noexcept try {
  const secret_key key = import_key(shared, identity);
  owned<SSL_SESSION, SSL_SESSION_free> psk{SSL_SESSION_new()};
  const bool made = psk && SSL_SESSION_set1_master_key(psk.get(), octets(key), key.size()) == 1 &&
                    SSL_SESSION_set_cipher(psk.get(), SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) == 1 &&
                    SSL_SESSION_set_protocol_version(psk.get(), TLS1_3_VERSION) == 1;
  return made ? psk.release() : nullptr;
} catch (const std::exception&) {
  return nullptr;
}

/// Whether OpenSSL's reason for a failed handshake means that one side found the other's key wrong. Its versions differ
/// in the alert for a wrong binder.
bool means_another_key(int reason) {
  return reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
         reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER || reason == SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE;
}

}  // namespace

struct session::state {
  state(std::vector<secret_key> shared, bytes_view for_context)
      : keys{std::move(shared)}, context{for_context.begin(), for_context.end()}, ssl{SSL_new(shared_configuration())} {
    BIO* bio = ssl ? BIO_new(port_method()) : nullptr;
    require(bio != nullptr, "start a TLS session");
    BIO_set_data(bio, &port);
    SSL_set_bio(ssl.get(), bio, bio);
    require(SSL_set_app_data(ssl.get(), this) == 1, "start a TLS session");
  }

  static state& of(SSL* ssl) { return *static_cast<state*>(SSL_get_app_data(ssl)); }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* size,
                       SSL_SESSION** psk) {
    const state& self = of(ssl);
    *identity = octets(self.identity);
    *size = self.identity.size();
    *psk = as_psk(ssl, self.keys.front(), self.identity);
    return *psk != nullptr ? 1 : 0;
  }

  /// Without a key the handshake fails, because the server has no certificate.
  static int find_key(SSL* ssl, const unsigned char* offered, std::size_t size, SSL_SESSION** psk) {
    state& self = of(ssl);
    const auto identity = std::as_bytes(std::span{offered, size});
    const auto name = client_in(identity, self.context);
    *psk = nullptr;
    self.lacks_key = !name || name->key_index >= self.keys.size();
    if (!name || self.lacks_key) return 1;
    self.client = *name;
    *psk = as_psk(ssl, self.keys[name->key_index], identity);
    return *psk != nullptr ? 1 : 0;
  }

  void shake_hands() {
    port.starved = false;
    if (SSL_do_handshake(ssl.get()) != 1) return fail_unless_starved();
    established = SSL_session_reused(ssl.get()) == 1;
    if (!established) failure = {errc::refused, "it did not prove the key"};
    keys = {};
  }

  void fail_unless_starved() {
    if (port.starved) return;
    const int reason = ERR_GET_REASON(ERR_peek_last_error());
    const std::string detail = " (TLS: " + take_openssl_error() + ")";
    if (reason == ERR_R_MALLOC_FAILURE)
      failure = {errc::exhausted, "out of memory" + detail};
    else if (!established && (lacks_key || means_another_key(reason)))
      failure = {errc::refused, "it has another key"};
    else if (!established)
      failure = {errc::protocol_error, "its handshake is malformed, or was changed on the way" + detail};
    else if (reason >= SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX)
      failure = {errc::protocol_error, "it reports that data for it was changed on the way" + detail};
    else
      failure = {errc::protocol_error, "its data was changed on the way" + detail};
  }

  bool write(bytes_view data) {
    std::size_t written = 0;
    records += (data.size() + record_size - 1) / record_size;
    return data.empty() || SSL_write_ex(ssl.get(), data.data(), data.size(), &written) == 1;
  }

  bool write(bytes_view head, bytes_view body) {
    if (head.empty() || body.empty() || head.size() + body.size() > largest_joined) return write(head) && write(body);
    std::array<std::byte, largest_joined> joined;
    copy_bytes(joined.data(), head.data(), head.size());
    copy_bytes(joined.data() + head.size(), body.data(), body.size());
    return write(std::span{joined}.first(head.size() + body.size()));
  }

  bool renew_key_if_due() {
    if (records < record_limit) return true;
    records = 0;
    return SSL_key_update(ssl.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1;
  }

  std::vector<secret_key> keys;
  bytes context;
  /// A client's.
  bytes identity;
  /// A server's.
  client_name client;
  bool lacks_key = false;

  memory_port port;
  owned<SSL, SSL_free> ssl;
  bool established = false;
  status failure;
  /// Sealed under the present key.
  std::uint64_t records = 0;
  std::uint64_t record_limit = records_per_key;
};

session::session(std::unique_ptr<state> made) noexcept : state_{std::move(made)} {}
session::session(session&& other) noexcept = default;
session& session::operator=(session&& other) noexcept = default;
session::~session() = default;

session session::client(const secret_key& key, bytes_view context, const client_name& name) {
  auto made = std::make_unique<state>(std::vector{key}, context);
  made->identity = imported_identity(name, context);
  SSL_set_psk_use_session_callback(made->ssl.get(), state::offer_key);
  // No certificate is trusted, so this stops a server that answers with one.
  SSL_set_verify(made->ssl.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(made->ssl.get());
  SSL_do_handshake(made->ssl.get());
  require(made->port.starved, "start a TLS handshake");
  return session{std::move(made)};
}

session session::server(std::vector<secret_key> keys, bytes_view context) {
  auto made = std::make_unique<state>(std::move(keys), context);
  SSL_set_psk_find_session_callback(made->ssl.get(), state::find_key);
  SSL_set_accept_state(made->ssl.get());
  return session{std::move(made)};
}

std::size_t session::open(bytes_view& input, std::span<std::byte> plain) {
  state& self = *state_;
  self.port.input = input;
  if (!self.established && self.failure.ok()) self.shake_hands();
  std::size_t size = 0;
  while (self.established && self.failure.ok() && size < plain.size() &&
         (!self.port.input.empty() || SSL_pending(self.ssl.get()) != 0)) {
    std::size_t more = 0;
    self.port.starved = false;
    if (SSL_read_ex(self.ssl.get(), &plain[size], plain.size() - size, &more) == 1)
      size += more;
    else
      self.fail_unless_starved();
  }
  input = std::exchange(self.port.input, {});
  return size;
}

std::size_t session::seal(bytes_view head, bytes_view body, std::span<std::byte> room) {
  state& self = *state_;
  if (!self.failure.ok()) return 0;
  COMM_ASSERT(self.established && room.size() >= sealed_size(head.size() + body.size()));
  auto& left = self.port.room.emplace(room);
  const bool sealed = self.port.write(take_output()) && self.renew_key_if_due() && self.write(head, body);
  const std::size_t size = room.size() - left.size();
  self.port.room.reset();
  if (sealed) return size;
  self.failure = {errc::system, "cannot encrypt for it: " + take_openssl_error()};
  return 0;
}

bytes session::take_output() {
  return std::exchange(state_->port.output, {});
}

bool session::is_established() const noexcept {
  return state_->established;
}

const status& session::failure() const noexcept {
  return state_->failure;
}

const client_name& session::client() const noexcept {
  return state_->client;
}

void session::renew_key_every(std::uint64_t records) noexcept {
  state_->record_limit = std::min(records, records_per_key);
}

}  // namespace comm::detail::tls
