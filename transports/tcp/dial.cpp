#include "transports/tcp/dial.hpp"

#include <algorithm>
#include <system_error>

#include "libcomm/units.hpp"

namespace comm::detail::tcp {
namespace {

/// The head start of each address over the next.
constexpr duration stagger = std::chrono::milliseconds{100};
constexpr duration longest_back_off = std::chrono::milliseconds{200};
constexpr int most_hang_ups = 3;

}  // namespace

dial::dial(const driver_context& context, const process_name& self, const callee& whom,
           const std::vector<ip_port>& places)
    : context_{context},
      self_{self},
      whom_{whom},
      untried_{places.begin(), places.end()},
      first_start_{context.host.now()} {}

dial::result dial::advance() {
  using stage = tls::handshake::stage;
  for (std::size_t i = 0; i < attempts_.size();) {
    const stage reached = attempts_[i].exchange.advance();
    if (reached == stage::opening) {
      ++i;
    } else if (reached == stage::failed) {
      attempt failed = std::move(attempts_[i]);
      attempts_.erase(attempts_.begin() + static_cast<std::ptrdiff_t>(i));
      on_failed(failed);
    } else {
      choose(i);
      if (reached != stage::complete) return {};
      if (result accepted = read_reply(); accepted.socket) return accepted;
    }
  }
  while (context_.host.now() >= due()) start_next();
  return {};
}

void dial::make_second() {
  which_ = connection_role::second;
  untried_ = {reached_};
  first_start_ = context_.host.now();
  start_next();
}

std::vector<int> dial::sockets() const {
  std::vector<int> all(attempts_.size());
  std::ranges::transform(attempts_, all.begin(), [](const attempt& a) { return a.socket.get(); });
  return all;
}

status dial::failure() const {
  return {code_, "cannot connect to " + joined(causes_, " or to ")};
}

void dial::start_next() {
  const ip_port place = untried_.front();
  untried_.pop_front();
  const time_point now = context_.host.now();
  descriptor socket = start_connecting(place);
  if (!socket) return on_ended(place, now, errno);
  const int fd = socket.get();
  // This also limits the wait for an address that swallows packets.
  if (!whom_.same_host) end_on_silence(fd, context_.config.silence_timeout);
  attempts_.push_back({place, now, {context_.host, std::move(socket)}, {fd, terms()}});
  next_start_ = now + stagger;
}

tls::caller_terms dial::terms() const {
  byte_writer request;
  request.put(link_request{self_, which_});
  return {.kind = tls::service::link,
          .listener_id = whom_.id,
          .key = whom_.key,
          .name = {context_.self.id, static_cast<std::uint8_t>(whom_.kind)},
          .encryption = context_.config.encryption,
          .request = request.take()};
}

void dial::choose(std::size_t index) {
  attempt chosen = std::move(attempts_[index]);
  reached_ = chosen.place;
  code_ = errc::unreachable;
  causes_.clear();
  untried_.clear();
  attempts_.clear();
  attempts_.push_back(std::move(chosen));
}

dial::result dial::read_reply() {
  attempt last = std::move(attempts_.front());
  attempts_.clear();
  const auto reply = byte_reader{last.exchange.message()}.get<link_reply>();
  if (reply == link_reply::accepted) return {std::move(last.socket), last.exchange.tls()};
  if (reply == link_reply::later)
    retry(last.place);
  else
    record_failure(last.place, {errc::refused, "it refused the connection"});
  return {};
}

void dial::on_failed(const attempt& which) {
  const status& failure = which.exchange.failure();
  if (const auto number = which.exchange.hang_up())
    on_ended(which.place, which.since, *number);
  else if (failure.code() == errc::not_found)
    record_failure(which.place, {whom_.same_host ? errc::peer_lost : errc::unreachable, failure.message()});
  else
    record_failure(which.place, failure);
}

void dial::on_ended(const ip_port& place, time_point since, int number) {
  const time_point now = context_.host.now();
  if (ended_by_peer(number) || (number == ETIMEDOUT && whom_.same_host)) {
    // The listener may be alive: it timed out the handshake, or its backlog is full.
    if (now - since < tls::least_patience) ++hang_ups_;
    if (hang_ups_ <= most_hang_ups) return retry(place);
    record_failure(place, {errc::unreachable, "it keeps hanging up"});
  } else if (number == EHOSTUNREACH &&
             (now - first_start_) + (now - since) + back_off_ < context_.config.silence_timeout) {
    // A short cut makes the kernel's search for the host fail after three seconds, and there is time for another.
    retry(place);
  } else if (number == ECONNREFUSED) {
    record_failure(place, {errc::peer_lost, "nothing listens there, so its process has ended"});
  } else if (status failure = system_failure("open a socket", number); failure.code() == errc::exhausted) {
    record_failure(place, failure);
  } else {
    record_failure(place, {errc::unreachable, std::generic_category().message(number)});
  }
}

void dial::retry(const ip_port& place) {
  untried_.push_back(place);
  next_start_ = context_.host.now() + back_off_;
  back_off_ = std::min(2 * back_off_, longest_back_off);
}

void dial::record_failure(const ip_port& place, const status& cause) {
  causes_.push_back(place.text() + " (" + cause.message() + ")");
  // Report the code of the most specific cause.
  if (code_ == errc::unreachable || (code_ == errc::peer_lost && cause.code() != errc::unreachable))
    code_ = cause.code();
  next_start_ = {};
}

}  // namespace comm::detail::tcp
