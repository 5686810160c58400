#include "libcomm/tls/handshake.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "libcomm/address.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::tls {
namespace {

using namespace std::string_view_literals;

/// A greeting's banner, the version behind it and its size are the same in every wire version, so that any two
/// versions can tell that they differ.
struct greeting_format {
  std::string_view banner;
  std::size_t size;
};

greeting_format format_of(service kind) {
  switch (kind) {
    case service::link: return {"ctcp", 32};
    case service::rendezvous: return {"\x09\0\0\0\x30\0\0\0libcomm-rdv\0"sv, 56};
    default: return {"\x09\0\0\0\x48\0\0\0libcomm-meeting\0"sv, 80};
  }
}

/// A record's header has its type, a version, and its length (RFC 8446, section 5.1).
constexpr std::size_t header_size = 5;
constexpr std::array record_types{std::byte{21}, std::byte{22}, std::byte{23}};

status malformed() {
  return {errc::protocol_error, "its handshake is malformed, or was changed on the way"};
}

std::string setting_text(bool encryption) {
  return encryption ? "COMM_ENCRYPTION=on" : "COMM_ENCRYPTION=off";
}

}  // namespace

bytes make_greeting(service kind, std::uint64_t listener_id, std::uint32_t version) {
  const auto [banner, size] = format_of(kind);
  byte_writer start;
  start.put_raw(bytes_of_text(banner));
  start.put(version);
  start.put(listener_id);
  bytes greeting(size);
  fill_random(greeting);
  std::ranges::copy(start.view(), greeting.begin());
  return greeting;
}

handshake::handshake(int socket, caller_terms terms)
    : socket_{socket}, encryption_{terms.encryption}, call_{std::move(terms)} {}

handshake::handshake(int socket, const listener_terms& terms)
    : socket_{socket},
      encryption_{terms.encryption},
      listener_keys_{terms.keys},
      greeting_{make_greeting(terms.kind, terms.id, wire_version)} {
  send(greeting_);
}

handshake::stage handshake::advance() {
  try {
    while (call_ && stage_ == stage::opening && read_up_to(format_of(call_->kind).size)) check_greeting(*call_);
    while (stage_ < stage::complete && !greeting_.empty() && read_up_to(record_size())) check_record();
  } catch (const std::exception& problem) {
    fail(status_of(problem, errc::system));
  }
  return stage_;
}

bool handshake::read_up_to(std::size_t size) {
  std::array<std::byte, header_size + longest_record> block;
  const auto count = ::recv(socket_, block.data(), size - input_.size(), MSG_DONTWAIT);
  if (count > 0)
    input_.insert(input_.end(), block.begin(), block.begin() + count);
  else if (count == 0 || (errno != EAGAIN && errno != EINTR))
    on_hang_up(count == 0 ? 0 : errno);
  return count > 0;
}

void handshake::check_greeting(const caller_terms& call) {
  const auto [banner, size] = format_of(call.kind);
  byte_reader in{input_};
  if (!banner.starts_with(text_of(in.get_raw(std::min(banner.size(), input_.size())))))
    return fail({errc::not_found, "another program answered"});
  if (const auto version = in.get<std::uint32_t>(); in.ok() && version != wire_version)
    return fail(wire_mismatch(version));
  if (input_.size() < size) return;
  if (call.listener_id != 0 && in.get<std::uint64_t>() != call.listener_id)
    return fail({errc::not_found, "another worker answered"});
  greeting_ = std::exchange(input_, {});
  tls_ = std::make_shared<session>(session::client(call.key, greeting_, call.name));
  stage_ = stage::key_exchange;
  send(tls_->take_output());
}

std::size_t handshake::record_size() const noexcept {
  if (input_.size() < header_size) return header_size;
  return header_size + (std::to_integer<std::size_t>(input_[3]) << 8U) + std::to_integer<std::size_t>(input_[4]);
}

void handshake::check_record() {
  if (std::ranges::count(record_types, input_.front()) == 0 || record_size() > header_size + longest_record)
    return fail(malformed());
  if (input_.size() == record_size()) on_record();
}

void handshake::on_record() {
  if (!tls_) tls_ = std::make_shared<session>(session::server(std::move(listener_keys_), greeting_));
  const bytes record = std::exchange(input_, {});
  bytes_view rest = record;
  message_.resize(longest_record);
  message_.resize(tls_->open(rest, message_));
  if (!tls_->failure().ok()) {
    send(tls_->take_output());
    return fail(tls_->failure());
  }
  if (stage_ == stage::message) return on_message();
  if (tls_->is_established()) {
    stage_ = stage::message;
    if (call_) send_message(call_->request);
    return;
  }
  const bytes answer = tls_->take_output();
  // OpenSSL would go on collecting a first message of up to 128 KiB from a stranger.
  if (stage_ == stage::opening && answer.empty()) return fail(malformed());
  stage_ = stage::key_exchange;
  send(answer);
}

void handshake::on_message() {
  if (message_.empty()) return fail(malformed());
  stage_ = stage::complete;
  if ((message_.front() != std::byte{0}) == encryption_) return;
  failure_ = {errc::mismatch, "it has " + setting_text(!encryption_) + " and this side " + setting_text(encryption_) +
                                  "; both must agree"};
  if (call_) stage_ = stage::failed;
}

bool handshake::send_message(bytes_view message) {
  bytes sealed(session::sealed_size(1 + message.size()));
  sealed.resize(tls_->seal(bytes_of(encryption_), message, sealed));
  if (!sealed.empty()) return send(sealed);
  fail(tls_->failure());
  return false;
}

bool handshake::send(bytes_view data) {
  if (data.empty()) return true;
  // A new connection has room for a whole handshake.
  const auto count = ::send(socket_, data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count != std::ssize(data)) on_hang_up(count < 0 ? errno : ENOBUFS);
  return count == std::ssize(data);
}

void handshake::fail(status why) {
  stage_ = stage::failed;
  failure_ = std::move(why);
  hang_up_.reset();
}

void handshake::on_hang_up(int number) {
  fail({errc::unreachable, number == 0 ? "it hung up" : std::generic_category().message(number)});
  hang_up_ = number;
}

}  // namespace comm::detail::tls
