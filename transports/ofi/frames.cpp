#include "transports/ofi/frames.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

namespace comm::detail::ofi {
namespace {

/// The most that RxM sends without a rendezvous of its own.
constexpr std::size_t largest_fragment = std::size_t{16} << 10;
constexpr std::size_t posted_receives = 128;
constexpr std::size_t tokens_per_peer = 64;
constexpr std::size_t tokens_in_all = 512;
constexpr std::uint32_t most_early = 1024;

struct header {
  std::uint64_t secret;
  std::int32_t peer;
  std::uint32_t number;
};

status lost_by(std::string_view action, std::int64_t number) {
  return {errc::peer_lost, fabric_failure(action, number).message()};
}

}  // namespace

frame_exchange::frame_exchange(fabric_endpoint& port, const driver_context& context)
    : port_{port},
      events_{context.events},
      encrypts_{context.config.encryption},
      fragment_size_{std::min(largest_fragment, port.owner().info().ep_attr->max_msg_size)},
      sends_{port, {fragment_use::send, fragment_size_, 16, tokens_per_peer, tokens_in_all}},
      receives_{port, {fragment_use::receive, fragment_size_, posted_receives, posted_receives, posted_receives}},
      outgoing_(encrypts_ ? fragment_size_ : 0),
      incoming_(outgoing_.size()) {
  if (fragment_size_ < 4096 + sizeof(header) + frame_cipher::overhead)
    throw error{errc::invalid_argument, "the libfabric provider cannot send messages of 4 KiB"};
  while (unposted_receives_.size() < std::min(posted_receives, port.owner().info().rx_attr->size))
    unposted_receives_.push_back(receives_.take(0));
}

std::size_t frame_exchange::max_frame() const noexcept {
  return fragment_size_ - sizeof(header) - (encrypts_ ? frame_cipher::overhead : 0);
}

frame_exchange::stream& frame_exchange::stream_of(int peer) {
  const auto [entry, is_new] = streams_.try_emplace(peer);
  if (is_new) {
    entry->second.peer = peer;
    entry->second.given = {random_value<std::uint64_t>(), peer, random_value<secret_key>()};
  }
  return entry->second;
}

void frame_exchange::send_probe(stream& out) {
  // Of full size, because a path with a wrong MTU carries only small messages.
  enqueue(out, {}, bytes(max_frame()));
}

void frame_exchange::stop(stream& which) {
  drop_unposted(which);
  tokens_ -= std::exchange(which.tokens, 0);  // the provider may never complete what went to a dead peer
  which.is_stopped = true;
  which.to.reset();
  which.cipher.reset();
  which.early.clear();
}

void frame_exchange::forget(int peer) {
  stop(stream_of(peer));
  streams_.erase(peer);
  backlogged_.erase(peer);
}

send_result frame_exchange::try_send(stream& out, bytes_view head, bytes_view body) {
  COMM_ASSERT(head.size() + body.size() - 1 < max_frame());
  out.owed_drained = true;
  return out.failure.ok() && enqueue(out, head, body) ? send_result::held : send_result::full;
}

bool frame_exchange::enqueue(stream& out, bytes_view head, bytes_view body) {
  fragment* next = nullptr;
  try {
    next = sends_.take(out.tokens, tokens_);
    if (next == nullptr) return false;
    fill(*next, out, head, body);
  } catch (const error& failure) {
    if (next != nullptr) sends_.give_back(*next);
    fail(out, failure.status());
    return false;
  }
  next->peer = out.peer;
  next->to = out.to;
  ++out.tokens;
  ++tokens_;
  out.unposted.push_back(next);
  if (out.unposted.size() == 1 && post_sends(out) == 0) backlogged_.insert(out.peer);
  return true;
}

void frame_exchange::fill(fragment& next, stream& out, bytes_view head, bytes_view body) {
  const header start{out.held.secret, static_cast<std::int32_t>(out.held.peer), out.sent++};
  std::memcpy(next.memory.data(), &start, sizeof start);
  const auto room = next.memory.subspan(sizeof start);
  if (encrypts_) {
    next.size = sizeof start + out.cipher->seal(head, body, room, outgoing_);
    return;
  }
  copy_bytes(room.data(), head.data(), head.size());
  copy_bytes(room.data() + head.size(), body.data(), body.size());
  next.size = sizeof start + head.size() + body.size();
}

std::size_t frame_exchange::post_sends(stream& out) {
  std::size_t posted = 0;
  for (; !out.unposted.empty(); ++posted) {
    fragment& next = *out.unposted.front();
    const auto result = ::fi_send(port_.use(), next.memory.data(), next.size, next.local, *next.to, &next);
    if (result != 0) {
      if (result != -FI_EAGAIN) fail(out, lost_by("send over the fabric", result));
      break;
    }
    out.unposted.pop_front();
  }
  return posted;
}

std::size_t frame_exchange::post_receives() {
  std::size_t posted = 0;
  for (; !unposted_receives_.empty(); ++posted) {
    fragment& next = *unposted_receives_.back();
    if (::fi_recv(port_.use(), next.memory.data(), next.memory.size(), next.local, FI_ADDR_UNSPEC, &next) != 0) break;
    unposted_receives_.pop_back();
  }
  return posted;
}

std::size_t frame_exchange::retry() {
  std::size_t posted = post_receives();
  for (auto peer = backlogged_.begin(); peer != backlogged_.end();) {
    const auto found = streams_.find(*peer);
    if (found != streams_.end()) posted += post_sends(found->second);
    peer = found == streams_.end() || found->second.unposted.empty() ? backlogged_.erase(peer) : std::next(peer);
  }
  return posted;
}

void frame_exchange::on_completion(fragment& used, const queue_entry& result) {
  if (used.use == fragment_use::send) return on_sent(used, result.failure);
  if (result.failure == 0) on_received(used.memory.first(std::min(result.size, used.memory.size())));
  unposted_receives_.push_back(&used);
}

void frame_exchange::on_sent(fragment& used, int failure) {
  const int peer = used.peer;
  sends_.give_back(used);
  const auto found = streams_.find(peer);
  if (found == streams_.end() || found->second.is_stopped) return;
  stream& out = found->second;
  --out.tokens;
  --tokens_;
  if (failure != 0) fail(out, lost_by("send over the fabric", failure));
  if (!out.failure.ok()) return;
  if (out.tokens == 0 && std::exchange(out.owed_drained, false) && !out.muted) events_.on_drained(peer);
}

void frame_exchange::on_received(bytes_view data) {
  byte_reader reader{data};
  const auto start = reader.get<header>();
  const auto found = streams_.find(start.peer);
  if (!reader.ok() || found == streams_.end() || found->second.given.secret != start.secret) return;
  stream& in = found->second;
  if (in.is_stopped || in.failure.code() == errc::protocol_error) return;
  if (start.number != in.received) {
    if (start.number - in.received > most_early ||
        !in.early.try_emplace(start.number, reader.rest().begin(), reader.rest().end()).second)
      fail(in, {errc::protocol_error, "the fabric has lost or repeated one of its frames"});
    return;
  }
  deliver(in, reader.rest());
  while (const auto next = in.early.extract(in.received)) deliver(in, next.mapped());
}

void frame_exchange::deliver(stream& in, bytes_view payload) {
  try {
    if (encrypts_ && !in.cipher) throw error{errc::protocol_error, "it sent a frame before its handshake"};
    if (encrypts_) payload = in.cipher->open(payload, incoming_);
  } catch (const error& failure) {
    return fail(in, {errc::protocol_error, failure.what()});
  }
  ++in.received;
  if (!std::exchange(in.has_probe, true))
    changed_.push_back(in.peer);
  else if (!payload.empty() && !in.muted)
    events_.on_frame(in.peer, payload);
}

void frame_exchange::fail(stream& which, status cause) {
  // After a failed send the peer's frames are still read, and after a bad one of those none.
  if (!which.failure.ok() && cause.code() != errc::protocol_error) return;
  which.failure = std::move(cause);
  drop_unposted(which);
  changed_.push_back(which.peer);
}

void frame_exchange::drop_unposted(stream& out) {
  for (fragment* each : out.unposted) sends_.give_back(*each);
  out.tokens -= out.unposted.size();
  tokens_ -= out.unposted.size();
  out.unposted.clear();
}

}  // namespace comm::detail::ofi
