#include "actors/services/connection_manager.hpp"

#include <netdb.h>

#include <algorithm>
#include <system_error>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/driver_registry.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_message = 16384;

/// Equal for two processes that can share memory.
struct locality {
  static locality here() { return {host_id(), ::geteuid()}; }
  bool operator==(const locality&) const = default;

  std::uint64_t host;
  std::uint64_t user;
};

/// The request and the reply in the handshake.
struct profile {
  locality where;
  std::uint64_t caf_version;
};

void require_fit_key(const user_key& key, const std::string& address, const std::vector<tcp::ip_port>& places) {
  if (!std::ranges::all_of(places, &tcp::ip_address::is_loopback, &tcp::ip_port::address))
    key.require_long("the key", address);
}

}  // namespace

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

listening_port::listening_port(const host_port& address, const user_key& given) : key{given.secret} {
  const auto places = address.resolve();
  require_fit_key(given, address.text(), places);
  std::vector<descriptor> sockets;
  int failure = EADDRNOTAVAIL;
  for (const auto& place : places) {
    descriptor socket = tcp::listen_on(place.address, port != 0 ? port : place.port);
    if (!socket) {
      failure = errno;
      if (failure == EADDRINUSE && sockets.empty()) break;
      continue;
    }
    port = tcp::local_end(socket.get()).port;
    sockets.push_back(std::move(socket));
  }
  if (!sockets.empty()) {
    callers.emplace(std::move(sockets));
    return;
  }
  if (failure == EADDRINUSE) throw error{errc::already_exists, "cannot listen on " + address.text() + ": it is in use"};
  system_failure("listen on " + address.text(), failure).check();
}

// Meetings

struct connection_manager::listener {
  std::uint16_t port;
  tls::acceptor callers;
  async_op timer;
};

struct connection_manager::meeting {
  std::uint64_t number;
  /// Once the handshake is complete.
  std::optional<channel> line;
  bool needs_tcp = false;
  /// The preparation that it waits for.
  async_op waiting;

  // A caller's
  completion_handler reply;
  std::string address;
  secret_key key{};
  /// The first is being tried.
  std::vector<tcp::ip_port> places;
  time_point dialled_at;
  descriptor socket;
  std::optional<tls::handshake> exchange;
  int failure = EADDRNOTAVAIL;
};

connection_manager::connection_manager(owner& user, const settings& config, const logger& log,
                                       std::uint32_t caf_version)
    : owner_{user}, config_{config}, log_{log}, caf_version_{caf_version} {}

connection_manager::~connection_manager() = default;

connection_manager::meeting& connection_manager::begin() {
  ++last_meeting_;
  return *(meetings_[last_meeting_] = std::make_unique<meeting>(meeting{last_meeting_}));
}

void connection_manager::drop_socket(meeting& with) {
  const int fd = with.line ? with.line->fd() : with.socket.get();
  if (callers_.erase(fd) != 0) owner_.unwatch(fd);
  with.line.reset();
  with.socket.reset();
}

void connection_manager::end(std::uint64_t number) {
  const auto ended = meetings_.extract(number);
  if (ended.empty()) return;
  drop_socket(*ended.mapped());
  cancel(ended.mapped()->waiting);
}

bytes connection_manager::own_profile() const {
  byte_writer out;
  out.put(profile{locality::here(), caf_version_});
  return out.take();
}

void connection_manager::on_ready(int fd) {
  if (const auto found = listeners_.find(fd); found != listeners_.end()) return accept_callers(*found->second);
  if (const auto found = callers_.find(fd); found != callers_.end()) read_from_listener(*found->second);
}

void connection_manager::close_all() {
  while (!listeners_.empty()) close(listeners_.begin()->second->port);
  while (!meetings_.empty()) end(meetings_.begin()->first);
}

// The listener

void connection_manager::open(const std::shared_ptr<listening_port>& opened) {
  auto added = std::make_unique<listener>(listener{opened->port, std::move(opened->callers.value())});
  const std::string name = "port " + std::to_string(opened->port) + ": ";
  added->callers.start(
      {.terms = {.kind = tls::service::listen, .keys = {opened->key}, .encryption = config_.encryption},
       .timeout = config_.silence_timeout,
       .on_wrong_key = [this, name] { log_.info(name + "dropped a caller that has another key"); },
       .on_shortage = [this, name](const status& why) { log_.warning(name + why.message()); }});
  const int fd = added->callers.fd();
  listeners_[fd] = std::move(added);
  owner_.watch(fd);
}

void connection_manager::close(std::uint16_t port) {
  std::erase_if(listeners_, [&](const auto& each) {
    if (each.second->port != port) return false;
    owner_.unwatch(each.first);
    cancel(each.second->timer);
    return true;
  });
}

void connection_manager::accept_callers(listener& from) {
  const time_point now = std::chrono::steady_clock::now();
  auto proved = from.callers.poll(now);
  cancel(std::exchange(from.timer, {}));
  if (const time_point due = from.callers.due(); due != time_point::max())
    from.timer = owner_.run_after(due - now, [this, &from] {
      from.timer = {};
      accept_callers(from);
    });
  for (auto& caller : proved) welcome(std::move(caller));
}

void connection_manager::welcome(tls::proved_caller caller) {
  const auto theirs = byte_reader{caller.exchange.message()}.get<profile>();
  // The caller reports a difference in CAF's version.
  if (!caller.exchange.reply(own_profile()) || theirs.caf_version != caf_version_) return;
  channel line{std::move(caller.socket), longest_message, caller.exchange.tls()};
  if (!caller.objection.ok()) {
    log_.warning("turned away a caller: " + caller.objection.message());
    return line.send(channel_topic::failure, encode_failure(caller.objection));
  }
  meeting& with = begin();
  with.line = std::move(line);
  const std::uint64_t number = with.number;
  async_op preparing =
      owner_.get_ready(theirs.where != locality::here(), [this, &with](const status& outcome, bytes_view pass) {
        if (outcome.ok())
          with.line->send(channel_topic::welcome, pass);
        else
          with.line->send(channel_topic::failure, encode_failure(outcome));
        with.waiting = {};
        end(with.number);
      });
  if (meetings_.contains(number)) with.waiting = std::move(preparing);
}

// The caller

async_op connection_manager::call(const std::string& address, std::vector<tcp::ip_port> places, const user_key& key,
                                  completion_handler reply) {
  try {
    require_fit_key(key, address, places);
  } catch (const error& problem) {
    reply(problem.status(), {});
    return {};
  }
  meeting& with = begin();
  with.reply = std::move(reply);
  with.address = address;
  with.key = key.secret;
  with.places = std::move(places);
  const std::uint64_t number = with.number;
  dial_next(with);
  return [this, number] { end(number); };
}

void connection_manager::conclude(meeting& with, const status& outcome, bytes_view pass) {
  const completion_handler reply = std::move(with.reply);
  const status told =
      outcome.ok() ? outcome : status{outcome.code(), "cannot connect to " + with.address + ": " + outcome.message()};
  with.waiting = {};
  end(with.number);
  reply(told, pass);
}

void connection_manager::dial_next(meeting& with) {
  drop_socket(with);
  for (; !with.places.empty(); with.places.erase(with.places.begin())) {
    with.socket = tcp::start_connecting(with.places.front());
    if (!with.socket) {
      with.failure = errno;
      continue;
    }
    const int fd = with.socket.get();
    tcp::end_on_silence(fd, config_.silence_timeout);
    with.dialled_at = std::chrono::steady_clock::now();
    with.exchange.emplace(
        fd,
        tls::caller_terms{
            .kind = tls::service::listen, .key = with.key, .encryption = config_.encryption, .request = own_profile()});
    callers_[fd] = &with;
    return owner_.watch(fd);
  }
  const status cause = system_failure("open a socket", with.failure);
  if (cause.code() == errc::exhausted) return conclude(with, cause);
  conclude(with, {errc::unreachable, with.failure == 0 ? "it hung up" : std::generic_category().message(with.failure)});
}

void connection_manager::read_from_listener(meeting& with) {
  if (!with.line) return shake_hands(with, with.exchange.value());
  const auto message = with.line->receive();
  if (!message && !with.line->closed()) return;
  try {
    if (!message) {
      with.line->damage().check();
      throw error{errc::unreachable, "it hung up"};
    }
    raise_if_failure(*message);
    take_pass(with, message->body);
  } catch (const error& problem) {
    conclude(with, problem.status());
  }
}

void connection_manager::shake_hands(meeting& with, tls::handshake& exchange) {
  if (exchange.advance() < tls::handshake::stage::complete) return;
  if (const auto number = exchange.hang_up()) {
    // A listener drops a caller that is slow, and the same place is then worth another try.
    const bool was_slow = std::chrono::steady_clock::now() - with.dialled_at >= tls::least_patience;
    if (!was_slow || !tcp::ended_by_peer(*number) || !exchange.tls()) with.places.erase(with.places.begin());
    with.failure = *number;
    return dial_next(with);
  }
  if (exchange.failure().code() == errc::not_found)
    return conclude(with, {errc::unreachable, "what listens there does not answer as comm::listen would"});
  if (!exchange.failure().ok()) return conclude(with, status{exchange.failure()});
  const auto theirs = byte_reader{exchange.message()}.get<profile>();
  if (theirs.caf_version != caf_version_)
    return conclude(with,
                    {errc::version_mismatch, "it was built with CAF " + std::to_string(theirs.caf_version) +
                                                 ".x and this program with " + std::to_string(caf_version_) + ".x"});
  with.needs_tcp = theirs.where != locality::here();
  with.line.emplace(std::move(with.socket), longest_message, exchange.tls());
}

void connection_manager::take_pass(meeting& with, bytes_view encoded) {
  auto pass = worker_address::decode(encoded);
  // Another user's process is on this host, but shares no memory with ours.
  if (with.needs_tcp)
    std::erase_if(pass.parts, [](const auto& part) {
      const driver_entry* driver = find_driver(part.driver);
      return driver != nullptr && driver->needs_shared_memory;
    });
  drop_socket(with);
  const std::uint64_t number = with.number;
  async_op preparing = owner_.get_ready(
      with.needs_tcp,
      [this, &with, kept = pass.encode()](const status& outcome, bytes_view) { conclude(with, outcome, kept); });
  if (meetings_.contains(number)) with.waiting = std::move(preparing);
}

}  // namespace comm::detail
