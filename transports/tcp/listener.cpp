#include "transports/tcp/listener.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail::tcp {
namespace {

/// Bounds the descriptors that strangers can hold. Further callers wait in the kernel's backlog.
constexpr std::size_t most_callers = 128;
constexpr int accepts_per_turn = 16;
constexpr duration pause = std::chrono::milliseconds{20};

ip_address known_address(const std::string& text) {
  return ip_address::parse(text).value_or(ip_address{});
}

}  // namespace

bool applicant::tell(answer given) const {
  verdict message{given};
  message.signature = message.sign(key, claimed);
  return send_whole(socket.get(), bytes_of(message));
}

listener::listener(const driver_context& context, const interfaces& local)
    : context_{context},
      patience_{std::clamp<duration>(context.config.silence_timeout, least_patience, std::chrono::hours{24})},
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

std::optional<applicant> listener::on_ready(int fd) {
  if (std::ranges::find(sockets_, fd, &watched::get) != sockets_.end()) {
    accept_from(fd);
    return std::nullopt;
  }
  const auto found = std::ranges::find(callers_, fd, [](const caller& c) { return c.socket.get(); });
  return found == callers_.end() ? std::nullopt : hear(found);
}

void listener::accept_from(int socket) {
  if (!reserve_) reserve_ = reserve_descriptor();
  status obstacle;
  for (int i = 0; i < accepts_per_turn; ++i) {
    if (callers_.size() >= most_callers) return make_room();
    descriptor accepted{::accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!accepted) {
      // The kernel reports the limit even when nobody waits, so only the first call of a turn is believed.
      if (would_block(errno) || errno == ECONNABORTED || i > 0) return;
      const status failure = system_failure("accept a TCP connection");
      if (!std::exchange(warned_, true)) context_.log.warning(failure.message());
      if (!callers_.empty() || !free_reserve()) return make_room();
      obstacle = failure;
      continue;
    }
    full_since_ = time_point::max();
    const greeting greeted{.id = context_.self.id, .challenge = random_value<nonce>()};
    if (send_whole(accepted.get(), bytes_of(greeted)))
      callers_.push_back(
          {{context_.host, std::move(accepted)}, context_.host.now(), greeted, {}, std::exchange(obstacle, {})});
  }
}

bool listener::free_reserve() {
  const time_point now = context_.host.now();
  full_since_ = std::min(full_since_, now);
  if (!reserve_ || now - full_since_ < patience_) return false;
  reserve_.reset();
  return true;
}

void listener::make_room() {
  const time_point now = context_.host.now();
  if (!callers_.empty() && now - callers_.front().since >= least_patience) return callers_.pop_front();
  // The listening sockets stay readable, so watching them would spin.
  for (auto& socket : sockets_) socket.ignore();
  paused_until_ = now + pause;
}

std::optional<applicant> listener::hear(std::list<caller>::iterator from) {
  const bool ended = from->claimed.read(from->socket.get()).has_value();
  const claim claimed = from->claimed.message();
  if (!ended && claimed.start == preamble{} && !from->claimed.complete()) return std::nullopt;
  caller heard = std::move(*from);
  callers_.erase(from);
  if (ended || claimed.start != preamble{}) return std::nullopt;

  const secret_key key = context_.self.key_to_accept(claimed.is_guest != 0 ? key_kind::guest : key_kind::job);
  if (!same_proof(claimed.signature, claimed.sign(key, heard.greeted))) {
    context_.log.info("tcp: dropped a caller that has another key");
    send_whole(heard.socket.get(), bytes_of(verdict{}));
    return std::nullopt;
  }
  if (end_of(heard.socket.get())) return std::nullopt;  // it gave up, or was called first
  return applicant{std::move(heard.socket), claimed, key, heard.obstacle};
}

time_point listener::due() const noexcept {
  return callers_.empty() ? paused_until_ : std::min(paused_until_, callers_.front().since + patience_);
}

void listener::on_time() {
  const time_point now = context_.host.now();
  // A member that was only slow dials again.
  while (!callers_.empty() && now >= callers_.front().since + patience_) callers_.pop_front();
  if (now < paused_until_) return;
  paused_until_ = time_point::max();
  for (auto& socket : sockets_) socket.wait_for(EPOLLIN);
}

}  // namespace comm::detail::tcp
