#include "transports/tcp/listener.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::tcp {
namespace {

/// Bounds the descriptors that unauthenticated callers can hold. Further callers wait in the kernel's backlog.
constexpr std::size_t most_callers = 128;
constexpr int accepts_per_turn = 16;
constexpr duration pause = std::chrono::milliseconds{20};

ip_address known_address(const std::string& text) {
  return ip_address::parse(text).value_or(ip_address{});
}

}  // namespace

bool authenticated_caller::send_reply(auth_result given) const {
  auth_reply message{given};
  message.signature = message.sign(key, request);
  return send_whole(socket.get(), bytes_of(message));
}

listener::listener(const driver_context& context, const interfaces& local)
    : context_{context},
      handshake_timeout_{
          std::clamp<duration>(context.config.silence_timeout, min_handshake_timeout, std::chrono::hours{24})},
      where_{process_name::of(context.self)},
      reserve_{reserve_descriptor()} {
  const auto must = [](const std::optional<ip_port>& opened) {
    if (!opened) system_failure("listen for TCP connections").check();
    return opened.value_or(ip_port{});
  };
  const auto open_either = [&](const char* preferred, const char* other) {
    const auto opened = open(known_address(preferred));
    return must(opened ? opened : open(known_address(other)));
  };
  if (context.single_host || local.restricted()) {
    where_.loopback = open_either("127.0.0.1", "::1");
    for (const auto& address : local.offered()) where_.places.push_back(must(open(address)));
    return;
  }
  const ip_port any = open_either("::", "0.0.0.0");
  where_.loopback = {known_address("127.0.0.1"), any.port};
  for (const auto& address : local.offered())
    if (address.is_v4() || !any.address.is_v4()) where_.places.push_back({address, any.port});
}

std::optional<ip_port> listener::open(const ip_address& address) {
  descriptor socket = listen_on(address);
  if (!socket) return std::nullopt;
  return local_end(sockets_.emplace_back(context_.host, std::move(socket)).get());
}

std::optional<authenticated_caller> listener::on_ready(int fd) {
  if (std::ranges::find(sockets_, fd, &watched_fd::get) != sockets_.end()) {
    accept_from(fd);
    return std::nullopt;
  }
  const auto found = std::ranges::find(callers_, fd, [](const caller& c) { return c.socket.get(); });
  return found == callers_.end() ? std::nullopt : read_request(found);
}

void listener::accept_from(int socket) {
  if (!reserve_) reserve_ = reserve_descriptor();
  status accept_failure;
  for (int i = 0; i < accepts_per_turn; ++i) {
    if (callers_.size() >= most_callers) return make_room();
    descriptor accepted{::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!accepted) {
      // accept reports the descriptor limit even when no connection is pending, so only a turn's first error counts.
      if (would_block(errno) || errno == ECONNABORTED || i > 0) return;
      const status failure = system_failure("accept a TCP connection");
      if (!std::exchange(warned_, true)) context_.log.warning(failure.message());
      if (!callers_.empty() || !free_reserve()) return make_room();
      accept_failure = failure;
      continue;
    }
    full_since_ = time_point::max();
    const greeting greeted{.id = context_.self.id, .challenge = random_value<nonce>()};
    if (send_whole(accepted.get(), bytes_of(greeted)))
      callers_.push_back(
          {{context_.host, std::move(accepted)}, context_.host.now(), greeted, {}, std::exchange(accept_failure, {})});
  }
}

bool listener::free_reserve() {
  const time_point now = context_.host.now();
  full_since_ = std::min(full_since_, now);
  if (!reserve_ || now - full_since_ < handshake_timeout_) return false;
  reserve_.reset();
  return true;
}

void listener::make_room() {
  const time_point now = context_.host.now();
  if (!callers_.empty() && now - callers_.front().since >= min_handshake_timeout) return callers_.pop_front();
  // The listening sockets stay readable, so watching them would spin.
  for (auto& socket : sockets_) socket.ignore();
  paused_until_ = now + pause;
}

std::optional<authenticated_caller> listener::read_request(std::list<caller>::iterator from) {
  const bool ended = from->request.read(from->socket.get()).has_value();
  const auth_request request = from->request.message();
  if (!ended && request.start == preamble{} && !from->request.complete()) return std::nullopt;
  caller heard = std::move(*from);
  callers_.erase(from);
  if (ended || request.start != preamble{}) return std::nullopt;

  const secret_key key = context_.self.key_to_accept(request.is_guest != 0 ? key_kind::guest : key_kind::job);
  if (!same_proof(request.signature, request.sign(key, heard.greeted))) {
    context_.log.info("tcp: dropped a caller that has another key");
    send_whole(heard.socket.get(), bytes_of(auth_reply{}));
    return std::nullopt;
  }
  if (end_of(heard.socket.get())) return std::nullopt;  // it gave up, or was called first
  return authenticated_caller{std::move(heard.socket), request, key, heard.accept_failure};
}

time_point listener::due() const noexcept {
  return callers_.empty() ? paused_until_ : std::min(paused_until_, callers_.front().since + handshake_timeout_);
}

void listener::on_time() {
  const time_point now = context_.host.now();
  // A genuine peer that was only slow dials again.
  while (!callers_.empty() && now >= callers_.front().since + handshake_timeout_) callers_.pop_front();
  if (now < paused_until_) return;
  paused_until_ = time_point::max();
  for (auto& socket : sockets_) socket.wait_for(EPOLLIN);
}

}  // namespace comm::detail::tcp
