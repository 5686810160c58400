#include "actors/services/doorway.hpp"

#include <netdb.h>

#include <algorithm>
#include <system_error>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/seal.hpp"

namespace comm::detail {
namespace {

/// Bounds what strangers can hold: the oldest makes way.
constexpr std::size_t most_strangers = 256;
constexpr std::size_t longest_message = 16384;
constexpr duration pause_when_exhausted = std::chrono::milliseconds{100};

/// Equal for two processes that can share memory.
struct whereabouts {
  static whereabouts here() { return {host_id(), ::geteuid()}; }
  bool operator==(const whereabouts&) const = default;

  std::uint64_t host;
  std::uint64_t user;
};

struct challenge {
  static constexpr std::array<char, 16> greeting{"libcomm-meeting"};

  std::array<char, 16> magic;
  std::uint32_t wire;
  std::uint32_t caf;
  whereabouts listener;
  secret_key nonce;
};

struct claim {
  whereabouts caller;
  secret_key nonce;
};

}  // namespace

// Addresses

street_address::street_address(std::string text) : text_{std::move(text)} {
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

std::vector<tcp::ip_port> street_address::resolve() const {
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

door::door(const street_address& address, const secret_key& user_key) : key{user_key} {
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

// Talks

struct doorway::talk {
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
  undo waiting;

  // A caller's
  answer reply;
  std::string address;
  std::vector<tcp::ip_port> untried;
  int failure = EADDRNOTAVAIL;
};

doorway::doorway(owner& user, const settings& config, std::uint32_t caf_version)
    : owner_{user}, config_{config}, caf_version_{caf_version} {}

doorway::~doorway() = default;

doorway::talk& doorway::begin(const secret_key& key) {
  ++last_talk_;
  return *(talks_[last_talk_] = std::make_unique<talk>(talk{last_talk_, key}));
}

void doorway::use(talk& with, descriptor socket) {
  if (with.line) owner_.unwatch(with.line->fd());
  with.line.reset();
  if (socket) owner_.watch(with.line.emplace(std::move(socket), longest_message).fd());
}

void doorway::end(std::uint64_t number) {
  const auto ended = talks_.extract(number);
  if (ended.empty()) return;
  use(*ended.mapped(), {});
  call_off(ended.mapped()->waiting);
}

void doorway::on_ready(int fd) {
  if (const auto entrance = doors_.find(fd); entrance != doors_.end()) return accept_from(fd, *entrance->second);
  for (const auto& [number, each] : talks_)
    if (each->line && each->line->fd() == fd) return each->reply ? hear_listener(*each) : hear_caller(*each);
}

void doorway::close_all() {
  while (!doors_.empty()) close(doors_.begin()->second->port);
  while (!talks_.empty()) end(talks_.begin()->first);
}

// The listener

void doorway::open(std::shared_ptr<door> entrance) {
  for (const auto& socket : entrance->sockets) {
    doors_[socket.get()] = entrance;
    owner_.watch(socket.get());
  }
}

void doorway::close(std::uint16_t port) {
  std::erase_if(doors_, [&](const auto& each) {
    if (each.second->port == port) owner_.unwatch(each.first);
    return each.second->port == port;
  });
}

void doorway::accept_from(int socket, const door& entrance) {
  descriptor accepted{::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!accepted) {
    if (tcp::would_block(errno) || errno == ECONNABORTED) return;
    // The socket stays readable, so watching it would spin.
    owner_.unwatch(socket);
    owner_.run_after(pause_when_exhausted, [this, socket] {
      if (doors_.contains(socket)) owner_.watch(socket);
    });
    return;
  }
  const auto is_stranger = [](const auto& each) { return !each.second->reply && !each.second->has_responded; };
  if (static_cast<std::size_t>(std::ranges::count_if(talks_, is_stranger)) >= most_strangers)
    end(std::ranges::find_if(talks_, is_stranger)->first);
  talk& with = begin(entrance.key);
  use(with, std::move(accepted));
  with.challenged = {challenge::greeting, wire_version, caf_version_, whereabouts::here(), random_value<secret_key>()};
  with.line->send(channel_topic::challenge, bytes_of(with.challenged));
  with.waiting = owner_.run_after(config_.start_timeout, [this, number = with.number] { end(number); });
}

void doorway::hear_caller(talk& with) {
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
  call_off(std::exchange(with.waiting, {}));
  const std::uint64_t number = with.number;
  undo preparing = owner_.get_ready(with.needs_tcp(), [this, &with](const status& outcome, bytes_view pass) {
    if (outcome.ok())
      with.line->send(channel_topic::welcome, seal(with.sealing_key(), pass));
    else
      with.line->send(channel_topic::failure, encode_failure(outcome));
    with.waiting = {};
    end(with.number);
  });
  if (talks_.contains(number)) with.waiting = std::move(preparing);
}

// The caller

undo doorway::call(const std::string& address, std::vector<tcp::ip_port> places, const secret_key& key, answer reply) {
  talk& with = begin(key);
  with.reply = std::move(reply);
  with.address = address;
  with.untried = std::move(places);
  const std::uint64_t number = with.number;
  dial_next(with);
  return [this, number] { end(number); };
}

void doorway::conclude(talk& with, const status& outcome, bytes_view pass) {
  const answer reply = std::move(with.reply);
  const status told =
      outcome.ok() ? outcome : status{outcome.code(), "cannot connect to " + with.address + ": " + outcome.message()};
  with.waiting = {};
  end(with.number);
  reply(told, pass);
}

void doorway::dial_next(talk& with) {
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

void doorway::hear_listener(talk& with) {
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

void doorway::answer_challenge(talk& with, bytes_view body) {
  with.challenged = byte_reader{body}.get<challenge>();
  if (with.challenged.magic != challenge::greeting)
    throw error{errc::unreachable, "what listens there does not answer as comm::listen would"};
  if (with.challenged.wire != wire_version) wire_mismatch(with.challenged.wire).check();
  if (with.challenged.caf != caf_version_)
    throw error{errc::version_mismatch, "it was built with CAF " + std::to_string(with.challenged.caf) +
                                            ".x and this program with " + std::to_string(caf_version_) + ".x"};
  with.claimed = {whereabouts::here(), random_value<secret_key>()};
  byte_writer response;
  response.put(with.claimed);
  response.put(with.signature());
  with.line->send(channel_topic::response, response.view());
  with.has_responded = true;
}

void doorway::take_pass(talk& with, bytes_view sealed) {
  const auto opened = unseal(with.sealing_key(), sealed);
  if (!opened) throw error{errc::refused, "it has another key"};
  auto pass = worker_address::decode(*opened);
  // Another user's process is on this host, but shares no memory with ours.
  if (with.needs_tcp()) std::erase_if(pass.parts, [](const auto& part) { return part.driver == "shm"; });
  use(with, {});
  const std::uint64_t number = with.number;
  undo preparing = owner_.get_ready(
      with.needs_tcp(),
      [this, &with, encoded = pass.encode()](const status& outcome, bytes_view) { conclude(with, outcome, encoded); });
  if (talks_.contains(number)) with.waiting = std::move(preparing);
}

}  // namespace comm::detail
