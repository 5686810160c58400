#include "libcomm/tls/acceptor.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::tls {
namespace {

constexpr int accepts_per_poll = 16;
constexpr std::size_t events_per_poll = 16;
constexpr duration pause = std::chrono::milliseconds{20};

}  // namespace

acceptor::acceptor(std::vector<descriptor> sockets) : sockets_{std::move(sockets)}, reserve_{reserve_descriptor()} {
  for (const auto& socket : sockets_) events_.add(socket.get(), EPOLLIN, {.fd = socket.get()}).check();
}

void acceptor::start(options chosen) {
  options_ = std::move(chosen);
  options_.timeout = std::clamp<duration>(options_.timeout, least_patience, std::chrono::hours{24});
}

time_point acceptor::due() const noexcept {
  time_point first = paused_until_;
  for (const caller_list* list : {&strangers_, &key_holders_})
    if (!list->empty()) first = std::min(first, list->front().since + options_.timeout);
  return first;
}

std::vector<proved_caller> acceptor::poll(time_point now) {
  if (now >= paused_until_) {
    paused_until_ = time_point::max();
    watch_sockets(EPOLLIN);
  }
  std::array<epoll_event, events_per_poll> room{};
  for (const epoll_event& event : events_.wait(room, epoll_set::wait_mode::poll)) {
    const int ready = event.data.fd;
    if (const auto found = by_socket_.find(ready); found != by_socket_.end())
      advance(found->second, now);
    else if (std::ranges::count(sockets_, ready, &descriptor::get) != 0)
      accept_from(ready, now);
  }
  // A genuine caller that was only slow dials again.
  for (caller_list* list : {&strangers_, &key_holders_})
    while (!list->empty() && now >= list->front().since + options_.timeout) expire_first(*list, now);
  return std::exchange(proved_, {});
}

void acceptor::watch_sockets(std::uint32_t events) {
  for (const auto& socket : sockets_) events_.modify(socket.get(), events, {.fd = socket.get()}).check();
}

void acceptor::accept_from(int socket, time_point now) {
  if (!reserve_) reserve_ = reserve_descriptor();
  status objection;
  for (int i = 0; i < accepts_per_poll; ++i) {
    if (strangers_.size() >= most_strangers && (i > 0 || !make_room(now))) return;
    if (descriptor accepted{::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
      if (objection.ok()) full_since_ = time_point::max();
      admit(std::move(accepted), std::exchange(objection, {}), now);
      continue;
    }
    // accept reports the descriptor limit even when no connection is pending, so only the first error counts.
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED || i > 0) return;
    objection = system_failure("accept a TCP connection");
    const bool has_callers = !by_socket_.empty() || !proved_.empty();
    if (!has_callers && !std::exchange(has_reported_shortage_, true)) options_.on_shortage(objection);
    if (has_callers || !free_reserve(now)) {
      make_room(now);
      return;
    }
  }
}

void acceptor::admit(descriptor socket, status objection, time_point now) {
  const int fd = socket.get();
  handshake exchange{fd, options_.terms};
  if (exchange.reached() == handshake::stage::failed || !events_.add(fd, EPOLLIN, {.fd = fd}).ok()) return;
  by_socket_[fd] =
      strangers_.insert(strangers_.end(), {{std::move(socket), std::move(exchange), std::move(objection)}, now});
}

bool acceptor::free_reserve(time_point now) {
  full_since_ = std::min(full_since_, now);
  if (!reserve_ || now - full_since_ < options_.timeout) return false;
  reserve_.reset();
  return true;
}

bool acceptor::make_room(time_point now) {
  if (!strangers_.empty() && now - strangers_.front().since >= least_patience) {
    expire_first(strangers_, now);
    return true;
  }
  // The listening sockets stay readable, so watching them would spin.
  watch_sockets(0);
  paused_until_ = now + pause;
  return false;
}

void acceptor::advance(caller_list::iterator which, time_point now) {
  const handshake::stage reached = which->parts.exchange.advance();
  const status failure = which->parts.exchange.failure();
  if (reached == handshake::stage::failed) {
    remove(which);
    if (failure.code() == errc::refused) options_.on_wrong_key();
  } else if (reached == handshake::stage::complete) {
    if (!failure.ok()) which->parts.objection = failure;
    proved_.push_back(remove(which));
  } else if (reached != handshake::stage::opening && std::exchange(which->is_stranger, false)) {
    // Its first message covers the greeting's nonce, so it is no replay.
    which->since = now;
    key_holders_.splice(key_holders_.end(), strangers_, which);
  }
}

void acceptor::expire_first(caller_list& from, time_point now) {
  const int socket = from.front().parts.socket.get();
  advance(from.begin(), now);
  if (!from.empty() && from.front().parts.socket.get() == socket) remove(from.begin());
}

proved_caller acceptor::remove(caller_list::iterator which) {
  proved_caller parts = std::move(which->parts);
  events_.remove(parts.socket.get());
  by_socket_.erase(parts.socket.get());
  (which->is_stranger ? strangers_ : key_holders_).erase(which);
  return parts;
}

}  // namespace comm::detail::tls
