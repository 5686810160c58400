#include "libcomm/bootstrap/rendezvous_address.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <memory>
#include <system_error>

#include "libcomm/bootstrap/environment.hpp"

namespace comm::detail {
namespace {

/// The timeout for one address, so that one that drops packets leaves time to try the others.
constexpr std::chrono::seconds connect_patience{3};

struct addresses {
  addresses(const char* host, const std::string& port, int flags) {
    const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    outcome = ::getaddrinfo(host, port.c_str(), &hints, &found);
    if (outcome == 0) first.reset(found);
  }

  int outcome;
  std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> first{nullptr, ::freeaddrinfo};
};

/// Empty, with errno set, on failure.
descriptor socket_for(int family) {
  descriptor socket{::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (!socket) return socket;
  const int on = 1;
  // Set it on connecting sockets too. Their ephemeral port may be the one that rank 0 is about to listen on.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

/// TCP connects a socket to itself if its ephemeral port equals the target port and nothing listens there.
bool connected_to_itself(int socket) {
  sockaddr_storage near{};
  sockaddr_storage far{};
  socklen_t size = sizeof near;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&near), &size);
  ::getpeername(socket, reinterpret_cast<sockaddr*>(&far), &size);
  return std::ranges::equal(bytes_of(near), bytes_of(far));
}

/// Gives 0 or an errno.
int connect_to(int socket, const addrinfo& address, deadline end) {
  if (::connect(socket, address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
  if (!wait_until_ready(socket, POLLOUT, std::min(end, deadline_in(connect_patience)))) return ETIMEDOUT;
  int failure = 0;
  socklen_t size = sizeof failure;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &size);
  return failure == 0 && connected_to_itself(socket) ? ECONNREFUSED : failure;
}

}  // namespace

bool resolved_address::is_local() const {
  auto any_port = storage;
  // The port has the same place in both families.
  reinterpret_cast<sockaddr_in*>(&any_port)->sin_port = 0;
  const auto socket = socket_for(storage.ss_family);
  return socket && ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&any_port), size) == 0;
}

descriptor resolved_address::start_connecting() const {
  auto socket = socket_for(storage.ss_family);
  if (socket && ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&storage), size) != 0 && errno != EINPROGRESS)
    socket.reset();
  return socket;
}

rendezvous_address::rendezvous_address(std::string text) : text_{std::move(text)} {
  if (const auto colon = text_.rfind(':'); colon != std::string::npos) {
    host_ = text_.substr(0, colon);
    port_ = text_.substr(colon + 1);
  }
  const bool bracketed = host_.starts_with('[') && host_.ends_with(']');
  if (bracketed) host_ = host_.substr(1, host_.size() - 2);
  if (host_.empty() || host_.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string::npos ||
      parse_number<std::uint16_t>(port_).value_or(0) == 0)
    throw error{errc::invalid_argument,
                "COMM_RENDEZVOUS=\"" + text_ +
                    "\" is not valid: expected HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535"};
}

bool rendezvous_address::is_loopback() const {
  const addresses numeric{host_.c_str(), port_, AI_NUMERICHOST};
  if (numeric.outcome != 0) return host_ == "localhost";
  const sockaddr* address = numeric.first->ai_addr;
  if (address->sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::vector<descriptor> rendezvous_address::listen() const {
  addresses local{host_.c_str(), port_, AI_NUMERICHOST};
  const bool numeric = local.outcome == 0;
  if (!numeric) local = addresses{nullptr, port_, host_ == "localhost" ? 0 : AI_PASSIVE};

  std::vector<descriptor> listeners;
  int failure = EADDRNOTAVAIL;
  for (const addrinfo* address = local.first.get(); address != nullptr; address = address->ai_next) {
    auto socket = socket_for(address->ai_family);
    const int own_family_only = numeric ? 0 : 1;
    if (socket && address->ai_family == AF_INET6)
      ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &own_family_only, sizeof own_family_only);
    if (socket && ::bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 &&
        ::listen(socket.get(), SOMAXCONN) == 0) {
      listeners.push_back(std::move(socket));
      continue;
    }
    failure = errno;
    if (failure == EADDRINUSE)
      throw error{errc::already_exists, "rank 0 cannot listen on " + text_ +
                                            " (COMM_RENDEZVOUS): another rank 0 or another program has that port"};
  }
  if (listeners.empty()) system_failure("listen on " + text_ + " (COMM_RENDEZVOUS) as rank 0", failure).check();
  return listeners;
}

descriptor rendezvous_address::connect(deadline end, std::string& why_not) const {
  // Resolve the name on each attempt. A container's name may not exist until it has started.
  const addresses remote{host_.c_str(), port_, 0};
  if (remote.outcome != 0) why_not = ::gai_strerror(remote.outcome);
  for (const addrinfo* address = remote.first.get(); address != nullptr; address = address->ai_next) {
    auto socket = socket_for(address->ai_family);
    if (!socket && errno != EAFNOSUPPORT) system_failure("make a socket").check();
    const int failure = socket ? connect_to(socket.get(), *address, end) : EAFNOSUPPORT;
    if (failure == 0) return socket;
    why_not = std::generic_category().message(failure);
  }
  return {};
}

std::vector<resolved_address> rendezvous_address::resolve() const {
  const addresses remote{host_.c_str(), port_, 0};
  std::vector<resolved_address> found;
  for (const addrinfo* address = remote.first.get(); address != nullptr; address = address->ai_next)
    std::memcpy(&found.emplace_back(resolved_address{{}, address->ai_addrlen}).storage, address->ai_addr,
                address->ai_addrlen);
  return found;
}

}  // namespace comm::detail
