#include "actors/services/connection_manager.hpp"

#include <netdb.h>

#include <algorithm>
#include <system_error>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/driver_registry.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/seal.hpp"

namespace comm::detail {
namespace {

/// Bounds the connections that have not proved the key. The oldest is dropped first.
constexpr std::size_t most_unproven = 256;
constexpr std::size_t longest_message = 16384;
constexpr duration pause_when_exhausted = std::chrono::milliseconds{100};

/// Equal for two processes that can share memory.
struct locality {
  static locality here() { return {host_id(), ::geteuid()}; }
  bool operator==(const locality&) const = default;

  std::uint64_t host;
  std::uint64_t user;
};

struct challenge {
  static constexpr std::array<char, 16> greeting{"libcomm-meeting"};

  std::array<char, 16> magic;
  std::uint32_t wire;
  std::uint32_t caf;
  locality listener;
  secret_key nonce;
};

struct claim {
  locality caller;
  secret_key nonce;
};

}  // namespace

secret_key key_from_user(std::string_view text) {
  if (text.empty()) throw error{errc::invalid_argument, "the key is empty, and would admit anybody"};
  return key_from_text(text);
}

// Addresses

host_port::host_port(std::string text) : text_{std::move(text)} {
  const auto colon = text_.rfind(':');
  const auto port = colon == std::string::npos ? std::nullopt : parse_number<std::uint16_t>(text_.substr(colon + 1));
  host_ = text_.substr(0, colon);
  if (host_.starts_with('[') && host_.ends_with(']'))
    host_ = host_.substr(1, host_.size() - 2);
  else if (host_.find_first_of("[]/: ") != std::string::npos)
    host_.clear();
  if (!port || host_.empty())
    throw error{errc::invalid_argument, "\"" + text_ + "\" is no address: expected HOST:PORT or [IPV6]:PORT"};
  port_ = *port;
}

std::vector<tcp::ip_port> host_port::resolve() const {
  if (const auto numeric = tcp::ip_address::parse(host_)) return {{*numeric, port_}};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int failure = ::getaddrinfo(host_.c_str(), nullptr, &hints, &first); failure != 0)
    throw error{errc::unreachable, "cannot resolve " + host_ + ": " + ::gai_strerror(failure)};
  std::vector<tcp::ip_port> places;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    if (const auto address = tcp::ip_address::from(each->ai_addr)) places.push_back({*address, port_});
  ::freeaddrinfo(first);
  return places;
}

listening_port::listening_port(const host_port& address, const secret_key& user_key) : key{user_key} {
  int failure = EADDRNOTAVAIL;
  for (const auto& place : address.resolve()) {
    descriptor socket = tcp::listen_on(place.address, port != 0 ? port : place.port);
    if (!socket) {
      failure = errno;
      if (failure == EADDRINUSE && sockets.empty()) break;
      continue;
    }
    port = tcp::local_end(socket.get()).port;
    sockets.push_back(std::move(socket));
  }
  if (!sockets.empty()) return;
  if (failure == EADDRINUSE) throw error{errc::already_exists, "cannot listen on " + address.text() + ": it is in use"};
  system_failure("listen on " + address.text(), failure).check();
}

// Handshakes

struct connection_manager::handshake {
  [[nodiscard]] proof derive(std::string_view purpose) const {
    return prove(key, purpose, {bytes_of(challenged), bytes_of(claimed)});
  }
  [[nodiscard]] proof signature() const { return derive("meeting: the caller"); }
  [[nodiscard]] secret_key sealing_key() const { return derive("meeting: the pass"); }
  [[nodiscard]] bool needs_tcp() const { return challenged.listener != claimed.caller; }

  std::uint64_t number;
  secret_key key;
  /// Gone once nothing more is to be heard.
  std::optional<channel> line;
  challenge challenged{};
  claim claimed{};
  bool has_responded = false;
  /// The timer or the preparation that it waits for.
  async_op waiting;

  // A caller's
  completion_handler reply;
  std::string address;
  std::vector<tcp::ip_port> untried;
  int failure = EADDRNOTAVAIL;
};

connection_manager::connection_manager(owner& user, const settings& config, std::uint32_t caf_version)
    : owner_{user}, config_{config}, caf_version_{caf_version} {}

connection_manager::~connection_manager() = default;

connection_manager::handshake& connection_manager::begin(const secret_key& key) {
  ++last_handshake_;
  return *(handshakes_[last_handshake_] = std::make_unique<handshake>(handshake{last_handshake_, key}));
}

void connection_manager::use(handshake& with, descriptor socket) {
  if (with.line) owner_.unwatch(with.line->fd());
  with.line.reset();
  if (socket) owner_.watch(with.line.emplace(std::move(socket), longest_message).fd());
}

void connection_manager::end(std::uint64_t number) {
  const auto ended = handshakes_.extract(number);
  if (ended.empty()) return;
  use(*ended.mapped(), {});
  cancel(ended.mapped()->waiting);
}

void connection_manager::on_ready(int fd) {
  if (const auto sockets = listeners_.find(fd); sockets != listeners_.end()) return accept_from(fd, *sockets->second);
  for (const auto& [number, each] : handshakes_)
    if (each->line && each->line->fd() == fd) return each->reply ? read_from_listener(*each) : read_response(*each);
}

void connection_manager::close_all() {
  while (!listeners_.empty()) close(listeners_.begin()->second->port);
  while (!handshakes_.empty()) end(handshakes_.begin()->first);
}

// The listener

void connection_manager::open(std::shared_ptr<listening_port> sockets) {
  for (const auto& socket : sockets->sockets) {
    listeners_[socket.get()] = sockets;
    owner_.watch(socket.get());
  }
}

void connection_manager::close(std::uint16_t port) {
  std::erase_if(listeners_, [&](const auto& each) {
    if (each.second->port == port) owner_.unwatch(each.first);
    return each.second->port == port;
  });
}

void connection_manager::accept_from(int socket, const listening_port& sockets) {
  descriptor accepted{::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!accepted) {
    if (tcp::would_block(errno) || errno == ECONNABORTED) return;
    // The socket stays readable, so watching it would spin.
    owner_.unwatch(socket);
    owner_.run_after(pause_when_exhausted, [this, socket] {
      if (listeners_.contains(socket)) owner_.watch(socket);
    });
    return;
  }
  const auto is_unproven = [](const auto& each) { return !each.second->reply && !each.second->has_responded; };
  if (static_cast<std::size_t>(std::ranges::count_if(handshakes_, is_unproven)) >= most_unproven)
    end(std::ranges::find_if(handshakes_, is_unproven)->first);
  handshake& with = begin(sockets.key);
  use(with, std::move(accepted));
  with.challenged = {challenge::greeting, wire_version, caf_version_, locality::here(), random_value<secret_key>()};
  with.line->send(channel_topic::challenge, bytes_of(with.challenged));
  with.waiting = owner_.run_after(config_.start_timeout, [this, number = with.number] { end(number); });
}

void connection_manager::read_response(handshake& with) {
  const auto message = with.line->receive();
  if (!message && !with.line->closed()) return;
  if (!message || message->kind != channel_topic::response || std::exchange(with.has_responded, true))
    return end(with.number);
  byte_reader in{message->body};
  with.claimed = in.get<claim>();
  if (!same_proof(in.get<proof>(), with.signature())) {
    with.line->send(channel_topic::outsider);
    return end(with.number);
  }
  cancel(std::exchange(with.waiting, {}));
  const std::uint64_t number = with.number;
  async_op preparing = owner_.get_ready(with.needs_tcp(), [this, &with](const status& outcome, bytes_view pass) {
    if (outcome.ok())
      with.line->send(channel_topic::welcome, seal(with.sealing_key(), pass));
    else
      with.line->send(channel_topic::failure, encode_failure(outcome));
    with.waiting = {};
    end(with.number);
  });
  if (handshakes_.contains(number)) with.waiting = std::move(preparing);
}

// The caller

async_op connection_manager::call(const std::string& address, std::vector<tcp::ip_port> places, const secret_key& key,
                                  completion_handler reply) {
  handshake& with = begin(key);
  with.reply = std::move(reply);
  with.address = address;
  with.untried = std::move(places);
  const std::uint64_t number = with.number;
  dial_next(with);
  return [this, number] { end(number); };
}

void connection_manager::conclude(handshake& with, const status& outcome, bytes_view pass) {
  const completion_handler reply = std::move(with.reply);
  const status told =
      outcome.ok() ? outcome : status{outcome.code(), "cannot connect to " + with.address + ": " + outcome.message()};
  with.waiting = {};
  end(with.number);
  reply(told, pass);
}

void connection_manager::dial_next(handshake& with) {
  while (!with.untried.empty()) {
    descriptor socket = tcp::start_connecting(with.untried.front());
    with.failure = errno;
    with.untried.erase(with.untried.begin());
    if (!socket) continue;
    tcp::end_on_silence(socket.get(), config_.silence_timeout);
    return use(with, std::move(socket));
  }
  const status cause = system_failure("open a socket", with.failure);
  if (cause.code() == errc::exhausted) return conclude(with, cause);
  conclude(with, {errc::unreachable, std::generic_category().message(with.failure)});
}

void connection_manager::read_from_listener(handshake& with) {
  socklen_t size = sizeof with.failure;
  ::getsockopt(with.line->fd(), SOL_SOCKET, SO_ERROR, &with.failure, &size);
  if (with.failure != 0 && !with.has_responded) return dial_next(with);
  const auto message = with.line->receive();
  if (!message && !with.line->closed()) return;
  try {
    if (!with.has_responded) return answer_challenge(with, message ? bytes_view{message->body} : bytes_view{});
    if (!message) throw error{errc::unreachable, "it hung up"};
    raise_if_failure(*message);
    take_pass(with, message->body);
  } catch (const error& problem) {
    conclude(with, problem.status());
  }
}

void connection_manager::answer_challenge(handshake& with, bytes_view body) {
  with.challenged = byte_reader{body}.get<challenge>();
  if (with.challenged.magic != challenge::greeting)
    throw error{errc::unreachable, "what listens there does not answer as comm::listen would"};
  if (with.challenged.wire != wire_version) wire_mismatch(with.challenged.wire).check();
  if (with.challenged.caf != caf_version_)
    throw error{errc::version_mismatch, "it was built with CAF " + std::to_string(with.challenged.caf) +
                                            ".x and this program with " + std::to_string(caf_version_) + ".x"};
  with.claimed = {locality::here(), random_value<secret_key>()};
  byte_writer response;
  response.put(with.claimed);
  response.put(with.signature());
  with.line->send(channel_topic::response, response.view());
  with.has_responded = true;
}

void connection_manager::take_pass(handshake& with, bytes_view sealed) {
  const auto opened = unseal(with.sealing_key(), sealed);
  if (!opened) throw error{errc::refused, "it has another key"};
  auto pass = worker_address::decode(*opened);
  // Another user's process is on this host, but shares no memory with ours.
  if (with.needs_tcp())
    std::erase_if(pass.parts, [](const auto& part) {
      const driver_entry* driver = find_driver(part.driver);
      return driver != nullptr && driver->needs_shared_memory;
    });
  use(with, {});
  const std::uint64_t number = with.number;
  async_op preparing = owner_.get_ready(
      with.needs_tcp(),
      [this, &with, encoded = pass.encode()](const status& outcome, bytes_view) { conclude(with, outcome, encoded); });
  if (handshakes_.contains(number)) with.waiting = std::move(preparing);
}

}  // namespace comm::detail
