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
    : context_{context}, self_{self}, whom_{whom}, untried_{places.begin(), places.end()} {}

watched_fd dial::advance() {
  if (!request_) read_greetings();
  if (request_)
    if (watched_fd accepted = read_reply(*request_)) return accepted;
  while (context_.host.now() >= due()) start_next();
  return {};
}

void dial::make_second() {
  which_ = connection_role::second;
  untried_ = {reached_};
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
  attempt next{untried_.front(), context_.host.now()};
  untried_.pop_front();
  descriptor socket = start_connecting(next.place);
  if (!socket) return on_ended(next, errno);
  // This also limits the wait for an address that swallows packets.
  if (!whom_.same_host) end_on_silence(socket.get(), context_.config.silence_timeout);
  next.socket = {context_.host, std::move(socket)};
  next_start_ = next.since + stagger;
  attempts_.push_back(std::move(next));
}

void dial::read_greetings() {
  for (auto& each : attempts_)
    if (read_greeting(each)) return send_request(std::move(each));
  std::erase_if(attempts_, [](const attempt& a) { return !a.socket; });
}

bool dial::read_greeting(attempt& from) {
  const auto end = from.greeted.read(from.socket.get());
  const greeting& greeted = from.greeted.message();
  const errc absent = whom_.same_host ? errc::peer_lost : errc::unreachable;
  if (greeted.start.magic != preamble{}.magic) {
    record_failure(from.place, {absent, "another program answered"});
  } else if (greeted.start.version != wire_version) {
    record_failure(from.place, wire_mismatch(greeted.start.version));
  } else if (end) {
    on_ended(from, *end);
  } else if (from.greeted.complete() && greeted.id != whom_.id) {
    record_failure(from.place, {absent, "another worker answered"});
  } else {
    return from.greeted.complete();
  }
  from.socket.reset();
  return false;
}

void dial::send_request(attempt chosen) {
  auth_request request{.id = context_.self.id,
                       .process = self_,
                       .is_guest = whom_.kind == key_kind::guest ? 1U : 0U,
                       .which = which_,
                       .challenge = random_value<nonce>()};
  request.signature = request.sign(whom_.key, chosen.greeted.message());
  send_whole(chosen.socket.get(), bytes_of(request));  // a failure shows when the reply is read
  request_ = request;
  reply_ = {};
  reached_ = chosen.place;
  code_ = errc::unreachable;
  causes_.clear();
  untried_.clear();
  attempts_.clear();
  attempts_.push_back(std::move(chosen));
}

watched_fd dial::read_reply(const auth_request& request) {
  const auto end = reply_.read(attempts_.front().socket.get());
  if (!end && !reply_.complete()) return {};
  const auth_reply& heard = reply_.message();
  const bool proved = same_proof(heard.signature, heard.sign(whom_.key, request));
  attempt last = std::move(attempts_.front());
  attempts_.clear();
  request_.reset();
  if (end) {
    on_ended(last, *end);
  } else if (!proved) {
    record_failure(last.place, {errc::refused, "it has another key"});
  } else if (heard.given == auth_result::accepted) {
    return std::move(last.socket);
  } else if (heard.given == auth_result::later) {
    retry(last.place);
  } else {
    record_failure(last.place, {errc::refused, "it refused the connection"});
  }
  return {};
}

void dial::on_ended(const attempt& which, int number) {
  if (ended_by_peer(number) || (number == ETIMEDOUT && whom_.same_host)) {
    // The listener may be alive: it timed out the handshake, or its backlog is full.
    if (context_.host.now() - which.since < min_handshake_timeout) ++hang_ups_;
    if (hang_ups_ <= most_hang_ups) return retry(which.place);
    record_failure(which.place, {errc::unreachable, "it keeps hanging up"});
  } else if (number == ECONNREFUSED) {
    record_failure(which.place, {errc::peer_lost, "nothing listens there, so its process has ended"});
  } else if (status failure = system_failure("open a socket", number); failure.code() == errc::exhausted) {
    record_failure(which.place, failure);
  } else {
    record_failure(which.place, {errc::unreachable, std::generic_category().message(number)});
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
