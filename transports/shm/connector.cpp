#include "transports/shm/connector.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libcomm/os/exhaustion.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail::shm {
namespace {

using namespace std::chrono_literals;
using outcome = socket_message::outcome;

constexpr std::size_t most_descriptors_waiting = 1024;
/// More than a socket can hold, so only a peer that keeps writing reaches this limit.
constexpr int most_messages_at_once = 1 << 16;

status process_ended() {
  return {errc::peer_lost, "its process ended"};
}

bool may_be_pidfd(const descriptor& fd) {
  constexpr auto by_pidfd = static_cast<idtype_t>(3);  // P_PIDFD, which an older glibc lacks
  siginfo_t unused{};
  return ::waitid(by_pidfd, static_cast<id_t>(fd.get()), &unused, WEXITED | WNOHANG | WNOWAIT) == 0 || errno != EBADF;
}

/// Throws `comm::error` unless it is a hello of our version.
hello parse_hello(const socket_message& message) {
  const auto greeting = byte_reader{message.data}.get<hello>();
  const bool ours = message.size >= offsetof(hello, from) && greeting.magic == hello::expected_magic;
  if (ours && greeting.version != wire_version) wire_mismatch(greeting.version).check();
  if (!ours || message.size != sizeof greeting) throw error{errc::protocol_error, "it sent no greeting"};
  if (!message.descriptors[0] && message.state != outcome::out_of_descriptors)
    throw error{errc::refused, "it does not accept our key"};
  return greeting;
}

}  // namespace

connector::connector(const driver_context& context, owner& data_path, std::size_t ring_capacity)
    : context_{context},
      owner_{data_path},
      ring_capacity_{ring_capacity},
      listener_{listen_as(context.self.id)},
      own_process_{open_pidfd(::getpid())},
      reserve_{reserve_descriptor()} {
  context_.host.watch(listener_.get(), EPOLLIN);
}

connector::~connector() {
  context_.host.unwatch(listener_.get());
  for (const auto& [fd, owned] : unidentified_) context_.host.unwatch(fd);
  while (!connections_.empty()) remove(connections_.begin()->second);
}

void connector::watch_descriptor(connection& link, descriptor& place, descriptor fd) {
  close_watched(place);
  if (!fd) return;
  place = std::move(fd);
  by_descriptor_[place.get()] = &link;
  context_.host.watch(place.get(), EPOLLIN);
}

void connector::close_watched(descriptor& fd) {
  if (!fd) return;
  context_.host.unwatch(fd.get());
  by_descriptor_.erase(fd.get());
  ::shutdown(fd.get(), SHUT_RDWR);  // a forked child's copy must not keep it open
  fd.reset();
}

void connector::fail(connection& link, status reason) {
  if (link.failure.ok()) link.failure = std::move(reason);
  owner_.activate(link);
}

connection& connector::add(int peer, worker_id id, key_kind kind, const secret_key& key) {
  return connections_.try_emplace(peer, connection{.peer = peer, .id = id, .kind = kind, .key = key});
}

void connector::remove(connection& link) {
  for (auto* fd : {&link.socket, &link.spare, &link.process}) close_watched(*fd);
  to_greet_.erase(link.peer);
  connections_.erase(link.peer);
  if (!reserve_) reserve_ = reserve_descriptor();
}

void connector::connect(int peer, const worker_address& address) {
  if (find(peer) == nullptr)
    greet(add(peer, address.id, identity::kind_to_reach(address), context_.self.key_to_reach(address)));
}

void connector::greet(connection& link) {
  to_greet_.insert(link.peer);
  if (!is_congested_) try_greet(link);
}

void connector::try_greet(connection& link) {
  try {
    if (link.failure.ok() && !link.socket) {
      watch_descriptor(link, link.socket, dial(link.id));
      if (!link.socket) return retry_after(5ms);
      if (const int pid = own_user_pid(link.socket.get()).value_or(0); pid != 0)
        watch_descriptor(link, link.process, open_pidfd(pid));
    }
    if (link.failure.ok()) send_hello(link);
  } catch (const error& problem) {
    fail(link, problem.status());
  }
  if (link.out || !link.failure.ok()) to_greet_.erase(link.peer);
}

void connector::retry_after(duration delay) {
  retry_at_ = std::min(retry_at_, context_.host.now() + delay);
  context_.host.poll_at(retry_at_);
}

void connector::retry() {
  if (context_.host.now() < retry_at_) return context_.host.poll_at(retry_at_);
  retry_at_ = time_point::max();
  context_.host.watch(listener_.get(), EPOLLIN);
  is_congested_ = false;
  for (auto next = to_greet_.begin(); next != to_greet_.end() && !is_congested_;) try_greet(*find(*next++));
  if (!to_greet_.empty()) return;
  next_ring_ = {};
  end_congestion();
}

void connector::note_congestion() {
  const time_point now = context_.host.now();
  if (!congested_since_) congested_since_ = now;
  if (now - *congested_since_ < context_.config.stall_timeout || std::exchange(logged_congestion_, true)) return;
  context_.log.warning(system_failure("pass memory to a peer", ETOOMANYREFS).message() +
                       "; waiting until other processes of this user read the descriptors that were sent to them");
}

void connector::send_hello(connection& link) {
  if (!next_ring_) next_ring_ = ring_writer{ring_capacity_};
  hello greeting{.from = context_.self.id, .to = link.id, .kind = link.kind, .is_reply = link.was_called};
  greeting.signature = greeting.expected_signature(link.key);
  const int problem = send_message(link.socket.get(), bytes_of(greeting), {next_ring_.fd(), own_process_.get()});
  if (problem == ETOOMANYREFS) {
    is_congested_ = true;
    note_congestion();
    // Ever more rarely, since no event tells when there is room.
    return retry_after(std::clamp<duration>(context_.host.now() - congested_since_.value_or(time_point{}), 2ms, 100ms));
  }
  end_congestion();
  link.out = std::exchange(next_ring_, {});
  link.out.close_descriptor();
  if (problem == EPIPE || problem == ECONNRESET)
    fail(link, process_ended());
  else if (problem != 0)
    fail(link, system_failure("pass a ring to the peer", problem));
}

void connector::take_hello(connection& link, socket_message& message) {
  if (message.state == outcome::out_of_descriptors) system_failure("take a peer's ring", EMFILE).check();
  if (message.descriptors[1] && !may_be_pidfd(message.descriptors[1]))
    throw error{errc::protocol_error, "it passed something else for its process"};
  link.in = ring_reader{std::move(message.descriptors[0])};
  if (message.descriptors[1]) watch_descriptor(link, link.process, std::move(message.descriptors[1]));
  // Its descriptors have made room for ours.
  if (is_congested_) retry_after(0ms);
  owner_.activate(link);
}

void connector::on_ready(int fd) {
  if (fd == listener_.get()) return accept_all();
  if (unidentified_.contains(fd)) return read_first_hello(fd);
  const auto found = by_descriptor_.find(fd);
  if (found == by_descriptor_.end()) return;
  connection& link = *found->second;
  if (fd != link.process.get())
    read_sockets(link);
  else if (has_ended(link.process))
    fail(link, process_ended());
  owner_.activate(link);
}

void connector::read_sockets(connection& link) {
  try {
    read_socket(link, link.spare);
    read_socket(link, link.socket);
  } catch (const error& problem) {
    fail(link, problem.status());
  }
}

void connector::read_socket(connection& link, descriptor& socket) {
  for (int count = 0; socket && count < most_messages_at_once; ++count) {
    auto message = receive_message(socket.get());
    if (message.state == outcome::nothing) return;
    if (message.state == outcome::ended)
      return &socket == &link.spare ? close_watched(socket) : fail(link, process_ended());
    if (message.state == outcome::out_of_descriptors) system_failure("take a peer's memory", EMFILE).check();
    if (const auto number = byte_reader{message.data}.get<std::uint64_t>(); message.size == sizeof number) {
      if (number == 0) continue;
      if (link.descriptors_received.size() >= most_descriptors_waiting)
        throw error{errc::protocol_error, "it sent descriptors that no frame names"};
      link.descriptors_received[number] = std::move(message.descriptors[0]);
      continue;
    }
    if (link.in && message.descriptors[0]) throw error{errc::protocol_error, "it sent a second greeting"};
    const hello reply = parse_hello(message);
    if (link.in || reply.is_reply == 0 || reply.from != link.id || reply.to != context_.self.id ||
        !same_proof(reply.signature, reply.expected_signature(link.key)))
      throw error{errc::refused, "it does not hold the key"};
    take_hello(link, message);
  }
}

void connector::accept_all() {
  // accept reports the descriptor limit even when no connection is pending.
  const auto lacks_descriptor = [this] {
    pollfd caller{listener_.get(), POLLIN, 0};
    return (errno == EMFILE || errno == ENFILE) && ::poll(&caller, 1, 0) == 1;
  };
  if (!reserve_) reserve_ = reserve_descriptor();
  for (;;) {
    descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket && lacks_descriptor() && reserve_) {
      // Use the spare descriptor to read the hello. It names the peer, so both sides can fail the connection.
      reserve_.reset();
      continue;
    }
    if (!socket) break;
    if (!own_user_pid(socket.get())) continue;
    context_.host.watch(socket.get(), EPOLLIN);
    const int fd = socket.get();
    unidentified_.emplace(fd, std::move(socket));
  }
  if (lacks_descriptor()) {
    if (!std::exchange(logged_exhaustion_, true)) context_.log.error(system_failure("accept a peer").message());
    context_.host.unwatch(listener_.get());
    retry_after(100ms);
  }
  std::vector<int> waiting;
  for (const auto& [fd, owned] : unidentified_) waiting.push_back(fd);
  for (const int fd : waiting)
    if (unidentified_.contains(fd)) read_first_hello(fd);
}

void connector::read_first_hello(int fd) {
  auto message = receive_message(fd);
  if (message.state == outcome::nothing) return;
  context_.host.unwatch(fd);
  descriptor socket = std::move(unidentified_.extract(fd).mapped());
  if (message.state == outcome::ended) return;
  try {
    const hello greeting = parse_hello(message);
    const auto key = context_.self.key_to_accept(greeting.kind);
    if (greeting.is_reply != 0 || greeting.from == 0 || greeting.to != context_.self.id ||
        !same_proof(greeting.signature, greeting.expected_signature(key)))
      throw error{errc::refused, "it does not hold the key"};
    admit_caller(std::move(socket), greeting, message);
  } catch (const error& problem) {
    // Reply with a hello without a ring. The caller sees from it whether the version or the key is wrong.
    if (problem.code() == errc::version_mismatch || problem.code() == errc::refused)
      send_message(fd, bytes_of(hello{}));
    context_.log.warning(std::string{"refused a connection: "} + problem.what());
  }
}

void connector::admit_caller(descriptor socket, const hello& greeting, socket_message& message) {
  int peer = context_.events.admit(greeting.from);
  if (auto* old = find(peer); old != nullptr && old->in) {
    if (old->failure.ok()) old->failure = {errc::closed, "it closed the connection"};
    owner_.finish(*old);
    peer = context_.events.admit(greeting.from);
  }
  if (peer < 0) return;
  auto* known = find(peer);
  connection& link = known != nullptr ? *known : add(peer, greeting.from, greeting.kind, {});
  const bool both_dialled = static_cast<bool>(link.out);
  watch_descriptor(link, both_dialled && context_.self.id < link.id ? link.spare : link.socket, std::move(socket));
  if (!both_dialled) {
    link.kind = greeting.kind;
    link.key = context_.self.key_to_accept(greeting.kind);
    link.was_called = true;
    greet(link);
  }
  try {
    take_hello(link, message);
  } catch (const error& problem) {
    if (problem.code() == errc::exhausted) context_.log.warning(std::string{"refused a connection: "} + problem.what());
    fail(link, problem.status());
  }
}

}  // namespace comm::detail::shm
