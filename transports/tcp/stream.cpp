#include "transports/tcp/stream.hpp"

#include <sys/uio.h>

#include <algorithm>

namespace comm::detail::tcp {
namespace {

/// Beyond this, copying a frame costs more than a system call of its own.
constexpr std::size_t largest_gathered = std::size_t{16} << 10;
constexpr std::size_t gather_limit = std::size_t{60} << 10;
/// Up to this, copying a frame together costs less than the kernel's handling of a list.
constexpr std::size_t largest_joined = 1024;
/// Records that are read at once are still in the cache when they are decrypted.
constexpr std::size_t records_per_read = std::size_t{512} << 10;
constexpr unsigned length_bits = 26;
constexpr std::array<std::byte, cache_line> zeros{};

}  // namespace

frame_writer::frame_writer(int socket, buffer_pool& pool, tls::session* tls) noexcept : socket_{socket}, pool_{pool} {
  if (tls != nullptr) records_.emplace(socket, pool, *tls);
}

void frame_writer::keep(bytes_view data) {
  pool_.fill(kept_);
  copy_bytes(kept_.at(kept_.end), data.data(), data.size());
  kept_.end += data.size();
}

bool frame_writer::try_gather(bytes_view head, bytes_view body) {
  const auto length = static_cast<frame_length>(head.size() + body.size());
  if (length > largest_gathered || kept_.end + length > gather_limit) return false;
  for (const auto piece : {bytes_of(length), head, body}) keep(piece);
  return true;
}

send_result frame_writer::write(bytes_view head, bytes_view body) {
  const auto length = static_cast<frame_length>(head.size() + body.size());
  if ((records_ || length <= largest_joined) && try_gather(head, body)) {
    flush();
    return outcome();
  }
  if (records_) {
    keep(bytes_of(length));
    // A short head saves a record by joining the length.
    if (head.size() <= largest_joined) keep(std::exchange(head, {}));
    write_records(*records_, head, body);
    return outcome();
  }
  // The kernel mostly starts a write on a fresh page, and some CPUs copy a third slower when source and target are
  // a few bytes out of step.
  const std::size_t lead = kept_.size() + sizeof length + head.size();
  const std::size_t padding =
      length > largest_gathered ? (reinterpret_cast<std::uintptr_t>(body.data()) - lead) % cache_line : 0;
  const auto word = static_cast<frame_length>(length | padding << length_bits);
  const std::array pieces{kept_.size() == 0 ? bytes_view{} : bytes_view{kept_.at(kept_.begin), kept_.size()},
                          bytes_of(word), bytes_view{zeros}.first(padding), head, body};
  std::array<iovec, pieces.size()> list{};
  for (std::size_t i = 0; i < list.size(); ++i) list[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
  const msghdr message{.msg_iov = list.data(), .msg_iovlen = list.size()};
  std::size_t taken = account_for(::sendmsg(socket_, &message, MSG_NOSIGNAL), lead + padding + body.size());
  if (taken == 0) return send_result::full;
  if (!blocked_) return send_result::sent;
  for (const auto piece : std::span{pieces}.subspan(1)) {
    const std::size_t gone = std::min(taken, piece.size());
    keep(piece.subspan(gone));
    taken -= gone;
  }
  return send_result::held;
}

send_result frame_writer::outcome() const noexcept {
  if (failure_ != 0) return send_result::full;
  return is_empty() ? send_result::sent : send_result::held;
}

void frame_writer::write_records(record_writer& records, bytes_view head, bytes_view body) {
  if (records.is_empty() && kept_.size() != 0) {
    records.write({{kept_.at(kept_.begin), kept_.size()}, head, body});
    pool_.take_back(kept_);
  }
  failure_ = records.failure();
  blocked_ = !records.is_empty();
}

void frame_writer::flush() {
  if (records_) {
    records_->flush();
    return write_records(*records_, {}, {});
  }
  const std::size_t size = kept_.size();
  account_for(size == 0 ? 0 : ::send(socket_, kept_.at(kept_.begin), size, MSG_NOSIGNAL), size);
}

std::size_t frame_writer::account_for(ssize_t result, std::size_t offered) {
  if (result < 0 && !would_block(errno) && failure_ == 0) failure_ = errno;
  const auto taken = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  const std::size_t of_kept = std::min(taken, kept_.size());
  kept_.begin += of_kept;
  blocked_ = failure_ == 0 && taken < offered;
  if (kept_.size() == 0 || failure_ != 0) pool_.take_back(kept_);
  return taken - of_kept;
}

std::size_t frame_reader::read(int peer, driver_events& events) {
  pool_.fill(input_);
  const std::size_t done = tls_ != nullptr ? read_records(peer, events) : read_clear(peer, events);
  if (input_.size() == 0) pool_.take_back(input_);
  return done;
}

std::size_t frame_reader::read_clear(int peer, driver_events& events) {
  const auto result = ::recv(socket_, input_.at(input_.end), limit_ - input_.end, 0);
  if (!check(result)) return 0;
  input_.end += static_cast<std::size_t>(result);
  return std::max<std::size_t>(1, deliver(peer, events));
}

std::size_t frame_reader::read_records(int peer, driver_events& events) {
  buffer_pool::buffer sealed;
  pool_.fill(sealed);
  const auto result = ::recv(socket_, sealed.at(0), records_per_read, 0);
  std::size_t frames = 0;
  if (check(result)) {
    // All that was read is decrypted now, because the socket will not report it again.
    bytes_view rest{sealed.at(0), static_cast<std::size_t>(result)};
    while (end_.ok()) {
      const std::size_t size = tls_->open(rest, {input_.at(input_.end), limit_ - input_.end});
      if (size == 0) break;
      input_.end += size;
      frames += deliver(peer, events);
    }
  }
  pool_.take_back(sealed);
  if (!tls_->failure().ok()) end_ = tls_->failure();
  return result > 0 ? std::max<std::size_t>(1, frames) : 0;
}

std::size_t frame_reader::deliver(int peer, driver_events& events) {
  std::size_t frames = 0;
  frame_length word = 0;
  std::size_t frame_end = 0;
  for (; input_.size() >= sizeof word; ++frames) {
    std::memcpy(&word, input_.at(input_.begin), sizeof word);
    const std::size_t length = word % (1U << length_bits);
    if (length == 0 || length > max_frame) {
      end_ = length == 0 ? status{errc::closed, "it closed the connection"}
                         : status{errc::protocol_error, "it announced a frame of " + std::to_string(length) +
                                                            " bytes, and the limit is " + std::to_string(max_frame)};
      return frames;
    }
    frame_end = input_.begin + sizeof word + (word >> length_bits) + length;
    if (frame_end > input_.end) break;
    events.on_frame(peer, {input_.at(frame_end - length), length});
    input_.begin = frame_end;
  }
  // A read stops at the next word once it has passed the window, so no more than a word is ever moved.
  if (input_.size() <= sizeof word) {
    std::memmove(input_.at(0), input_.at(input_.begin), input_.size());
    frame_end -= input_.begin;
    input_.end = input_.size();
    input_.begin = 0;
  }
  limit_ = buffer_pool::window;
  if (input_.size() >= sizeof word) limit_ = std::max(limit_, frame_end + sizeof word);
  return frames;
}

void frame_reader::discard() {
  pool_.fill(input_);
  check(::recv(socket_, input_.at(0), input_.memory->size(), MSG_TRUNC));
  pool_.take_back(input_);
}

bool frame_reader::check(ssize_t result) {
  if (result == 0 || (result < 0 && !would_block(errno))) end_ = loss_from(result == 0 ? 0 : errno);
  return result > 0;
}

}  // namespace comm::detail::tcp
