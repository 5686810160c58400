#include "transports/tcp/socket.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <system_error>

namespace comm::detail::tcp {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

/// An address as the system calls take it.
class native_address {
public:
  explicit native_address(const ip_port& place) : is_v4_{place.address.is_v4()} {
    v4_.sin_family = AF_INET;
    v6_.sin6_family = AF_INET6;
    v4_.sin_port = v6_.sin6_port = htons(place.port);
    std::memcpy(&v4_.sin_addr, &place.address.octets[v4_prefix.size()], sizeof v4_.sin_addr);
    std::memcpy(&v6_.sin6_addr, place.address.octets.data(), sizeof v6_.sin6_addr);
  }

  [[nodiscard]] descriptor open(int type) const {
    return descriptor{::socket(get()->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  }
  [[nodiscard]] bool bind(int socket) const { return ::bind(socket, get(), size()) == 0; }
  [[nodiscard]] bool connect(int socket) const { return ::connect(socket, get(), size()) == 0 || errno == EINPROGRESS; }

private:
  [[nodiscard]] const sockaddr* get() const noexcept {
    return is_v4_ ? reinterpret_cast<const sockaddr*>(&v4_) : reinterpret_cast<const sockaddr*>(&v6_);
  }
  [[nodiscard]] socklen_t size() const noexcept { return is_v4_ ? sizeof v4_ : sizeof v6_; }

  bool is_v4_;
  sockaddr_in v4_{};
  sockaddr_in6 v6_{};
};

void set_option(int socket, int level, int name, std::int64_t number) {
  const auto value = static_cast<int>(number);
  ::setsockopt(socket, level, name, &value, sizeof value);
}

ip_port end_by(decltype(&::getsockname) query, int socket) {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in6 storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  query(socket, address, &size);
  return {ip_address::from(address).value_or(ip_address{}), ntohs(storage.sin6_port)};
}

}  // namespace

std::optional<ip_address> ip_address::parse(const std::string& text) {
  ip_address result;
  const std::string as_v6 = text.find(':') == std::string::npos ? "::ffff:" + text : text;
  if (::inet_pton(AF_INET6, as_v6.c_str(), result.octets.data()) != 1) return std::nullopt;
  return result;
}

std::optional<ip_address> ip_address::from(const sockaddr* address) {
  ip_address result;
  if (address != nullptr && address->sa_family == AF_INET) {
    std::ranges::copy(v4_prefix, result.octets.begin());
    std::memcpy(&result.octets[v4_prefix.size()], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(result.octets.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return result;
}

bool ip_address::is_v4() const noexcept {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), octets.begin());
}

bool ip_address::is_loopback() const noexcept {
  return is_v4() ? octets[v4_prefix.size()] == IN_LOOPBACKNET : *this == parse("::1");
}

std::string ip_address::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &octets[is_v4() ? v4_prefix.size() : 0], buffer.data(), buffer.size());
  return buffer.data();
}

std::string ip_port::text() const {
  return (address.is_v4() ? address.text() : "[" + address.text() + "]") + ":" + std::to_string(port);
}

watched_fd::watched_fd(driver_host& host, descriptor fd) : host_{&host}, fd_{std::move(fd)} {
  if (fd_) wait_for(EPOLLIN);
}

watched_fd& watched_fd::operator=(watched_fd&& other) noexcept {
  if (this != &other) {
    reset();
    host_ = other.host_;
    fd_ = std::move(other.fd_);
    is_watched_ = other.is_watched_;
  }
  return *this;
}

bool watched_fd::is_readable() const noexcept {
  pollfd entry{get(), POLLIN, 0};
  return fd_ && ::poll(&entry, 1, 0) > 0;
}

void watched_fd::wait_for(std::uint32_t events) {
  host_->watch(get(), events);
  is_watched_ = true;
}

void watched_fd::ignore() noexcept {
  if (fd_ && std::exchange(is_watched_, false)) host_->unwatch(get());
}

void watched_fd::reset() noexcept {
  ignore();
  fd_.reset();
}

descriptor listen_on(const ip_address& address, std::uint16_t port) {
  const native_address native{{address, port}};
  descriptor socket = native.open(SOCK_STREAM);
  if (!socket) return {};
  // A listener that restarts must not wait until its old connections have timed out.
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!address.is_v4()) {
    set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // A new IPv6 address refuses to be bound until the kernel has checked that it is unique.
    set_option(socket.get(), IPPROTO_IP, IP_FREEBIND, 1);
  }
  if (!native.bind(socket.get()) || ::listen(socket.get(), std::numeric_limits<int>::max()) != 0) return {};
  return socket;
}

descriptor start_connecting(const ip_port& target) {
  const native_address native{target};
  descriptor socket = native.open(SOCK_STREAM);
  if (!socket || !native.connect(socket.get())) return {};
  if (local_end(socket.get()) == target) {
    // The kernel chose the very port that was dialled, so nobody listens there.
    errno = ECONNREFUSED;
    return {};
  }
  return socket;
}

descriptor connect_to_itself(const ip_address& loopback) {
  const native_address native{{loopback, 0}};
  descriptor socket = native.open(SOCK_STREAM);
  if (!socket || !native.bind(socket.get()) || !native_address{local_end(socket.get())}.connect(socket.get()))
    return {};
  return socket;
}

ip_port local_end(int socket) {
  return end_by(::getsockname, socket);
}

ip_port far_end(int socket) {
  return end_by(::getpeername, socket);
}

std::optional<ip_address> source_for(const ip_port& target) {
  const native_address native{target};
  const descriptor probe = native.open(SOCK_DGRAM);
  if (!probe || !native.connect(probe.get())) return std::nullopt;
  return local_end(probe.get()).address;
}

duration probe_interval(duration limit) {
  return std::max(std::chrono::floor<std::chrono::seconds>(limit / 10), std::chrono::seconds{1});
}

void keep_alive(int socket, duration idle, duration interval) {
  constexpr int most_probes = 60;
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, most_probes);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval / std::chrono::seconds{1});
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle / std::chrono::seconds{1});
}

void end_on_silence(int socket, duration limit) {
  limit = std::min(limit, longest_silence);
  const duration interval = probe_interval(limit);
  keep_alive(socket, interval, interval);
  // The kernel gives up only when a probe is due, and its timers run up to an eighth late.
  const std::int64_t millis = (limit - interval * 9 / 8) / std::chrono::milliseconds{1};
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, std::max<std::int64_t>(1500, millis));
}

void tune_for_frames(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
}

void stop_pacing(int socket) {
  constexpr std::string_view plainest = "reno";
  ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, plainest.data(), plainest.size());
}

void reset_on_close(int socket) {
  const linger at_once{1, 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

bool send_whole(int socket, bytes_view message) {
  return ::send(socket, message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message);
}

std::optional<int> end_of(int socket) {
  std::byte stray{};
  const auto count = ::recv(socket, &stray, 1, 0);
  if (count >= 0) return count == 0 ? 0 : EPROTO;
  return would_block(errno) ? std::nullopt : std::optional{errno};
}

status loss_from(int number) {
  if (ended_by_peer(number)) return {errc::peer_lost, "its process ended"};
  if (number == EPROTO) return {errc::peer_lost, "it gave up the connection, because the network lost its packets"};
  return {errc::peer_lost, "its host stopped answering (" + std::generic_category().message(number) + ")"};
}

}  // namespace comm::detail::tcp
