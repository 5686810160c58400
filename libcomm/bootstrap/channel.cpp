#include "libcomm/bootstrap/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "libcomm/tls/session.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using std::chrono::steady_clock;

struct header {
  channel_topic kind;
  std::uint32_t size;
};

std::vector<bytes> decode_table(const start_message& message, std::string_view host, int size) {
  byte_reader reader{message.body};
  std::vector<bytes> records;
  while (std::ssize(records) < size && reader.ok()) {
    const auto record = reader.get_block();
    if (record.size() > max_record_size) reader.fail();
    if (reader.ok()) records.emplace_back(record.begin(), record.end());
  }
  if (message.kind != channel_topic::table || !reader.ok() || !reader.rest().empty())
    throw error{errc::protocol_error, std::string{host} + " sent a malformed table of ranks"};
  return records;
}

}  // namespace

deadline deadline_in(std::chrono::nanoseconds time) {
  return steady_clock::now() + std::min<std::chrono::nanoseconds>(time, std::chrono::years{100});
}

int milliseconds_until(deadline end) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - steady_clock::now()).count();
  return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX));
}

bool wait_until_ready(int fd, short events, deadline end) {
  pollfd watched{fd, events, 0};
  while (::poll(&watched, 1, milliseconds_until(end)) <= 0)
    if (steady_clock::now() >= end) return false;
  return true;
}

void channel::send(channel_topic kind, bytes_view body) {
  const header head{kind, static_cast<std::uint32_t>(body.size())};
  const auto start = unsent_.size();
  if (tls_) {
    unsent_.resize(start + tls::session::sealed_size(sizeof head + body.size()));
    unsent_.resize(start + tls_->seal(bytes_of(head), body, std::span{unsent_}.subspan(start)));
  } else {
    unsent_.resize(start + sizeof head + body.size());
    std::memcpy(&unsent_[start], &head, sizeof head);
    std::ranges::copy(body, unsent_.data() + start + sizeof head);
  }
  flush();
}

void channel::flush() {
  if (unsent_.empty()) return;
  const auto sent = ::send(fd(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0 || sent == std::ssize(unsent_))
    unsent_ = bytes{};
  else
    unsent_.erase(unsent_.begin(), unsent_.begin() + sent);
}

std::optional<start_message> channel::receive() {
  while (!closed_) {
    byte_reader reader{received_};
    const auto head = reader.get<header>();
    if (head.size > limit_) break;
    if (const auto body = reader.get_raw(head.size); reader.ok()) {
      start_message message{head.kind, {body.begin(), body.end()}};
      received_ = bytes{reader.rest().begin(), reader.rest().end()};
      return message;
    }
    if (!damage().ok()) break;
    std::array<std::byte, 16384> block;
    const auto size = ::recv(fd(), block.data(), block.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    if (size <= 0) break;
    take_in(std::span{block}.first(static_cast<std::size_t>(size)));
  }
  closed_ = true;
  return std::nullopt;
}

void channel::take_in(bytes_view input) {
  const auto keep = [this](bytes_view data) { received_.insert(received_.end(), data.begin(), data.end()); };
  if (!tls_) return keep(input);
  std::array<std::byte, tls::session::record_size> plain;
  while (const std::size_t size = tls_->open(input, plain)) keep(std::span{plain}.first(size));
}

status channel::damage() const {
  return tls_ ? tls_->failure() : status{};
}

std::optional<start_message> channel::await(deadline end) {
  do {
    flush();
    if (auto message = receive()) return message;
  } while (!closed_ && steady_clock::now() < end &&
           wait_until_ready(fd(), has_unsent() ? POLLIN | POLLOUT : POLLIN, end));
  return std::nullopt;
}

bytes encode_table(const std::vector<bytes>& records) {
  byte_writer writer;
  for (const auto& record : records) writer.put_block(record);
  return writer.take();
}

bytes encode_failure(const status& failure) {
  byte_writer writer;
  writer.put(failure.code());
  writer.put_text(failure.message());
  return writer.take();
}

void raise_if_failure(const start_message& message) {
  if (message.kind != channel_topic::failure) return;
  byte_reader reader{message.body};
  const auto code = reader.get<errc>();
  const auto text = reader.get_text();
  if (!reader.ok() || code == errc::ok || code > last_errc)
    throw error{errc::protocol_error, "the job cannot start, and the reason given is malformed"};
  throw error{code, text};
}

std::vector<bytes> exchange_through(channel& link, std::string_view host, bytes_view record, int size,
                                    std::chrono::nanoseconds limit) {
  check_record_size(record);
  link.send(channel_topic::record, record);
  auto answer = link.await(deadline_in(limit));
  if (!answer && !link.closed()) {
    link.send(channel_topic::overdue, bytes_of_text(format_duration(limit)));
    answer = link.await(deadline_in(explanation_time));
  }
  if (const status damage = link.damage(); !answer && !damage.ok())
    throw error{damage.code(), std::string{host} + ": " + damage.message()};
  if (!answer && link.closed()) throw error{errc::peer_lost, std::string{host} + " ended before the job had started"};
  if (!answer)
    throw error{errc::timed_out,
                std::string{host} + " did not answer within " + format_duration(limit) + " (COMM_START_TIMEOUT)"};
  raise_if_failure(*answer);
  return decode_table(*answer, host, size);
}

void check_record_size(bytes_view record) {
  if (record.size() > max_record_size)
    throw error{errc::invalid_argument, "a rank's address of " + std::to_string(record.size()) +
                                            " bytes is over the limit of " + format_size(max_record_size)};
}

}  // namespace comm::detail
