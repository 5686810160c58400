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

frame_exchange::frame_exchange(fabric& owner, driver_events& events)
    : fabric_{owner},
      events_{events},
      fragment_size_{std::min(largest_fragment, owner.info().ep_attr->max_msg_size)},
      sends_{owner, {fragment_use::send, fragment_size_, 16, tokens_per_peer, tokens_in_all}},
      receives_{owner, {fragment_use::receive, fragment_size_, posted_receives, posted_receives, posted_receives}} {
  if (fragment_size_ < 4096 + sizeof(header))
    throw error{errc::invalid_argument, "the libfabric provider cannot send messages of 4 KiB"};
  while (unposted_receives_.size() < std::min(posted_receives, owner.info().rx_attr->size))
    unposted_receives_.push_back(receives_.take(0));
}

std::size_t frame_exchange::max_frame() const noexcept {
  return fragment_size_ - sizeof(header);
}

frame_exchange::stream& frame_exchange::stream_of(int peer) {
  const auto [entry, is_new] = streams_.try_emplace(peer);
  if (is_new) entry->second.given = {random_value<std::uint64_t>(), peer};
  return entry->second;
}

void frame_exchange::open(int peer, destination to, const stream_credentials& held) {
  stream& out = stream_of(peer);
  out.to = std::move(to);
  out.held = held;
  enqueue(out, {}, {});
}

void frame_exchange::forget(int peer) {
  stream& out = stream_of(peer);
  drop_unposted(out);
  tokens_ -= out.tokens;  // the provider may never complete what went to a dead peer
  streams_.erase(peer);
  backlogged_.erase(peer);
}

send_result frame_exchange::try_send(int peer, bytes_view head, bytes_view body) {
  COMM_ASSERT(head.size() + body.size() - 1 < max_frame());
  stream& out = stream_of(peer);
  out.owed_drained = true;
  return out.is_open && out.failure.ok() && enqueue(out, head, body) ? send_result::held : send_result::full;
}

bool frame_exchange::enqueue(stream& out, bytes_view head, bytes_view body) {
  fragment* next = nullptr;
  try {
    next = sends_.take(out.tokens);
  } catch (const error& failure) {
    fail(out, failure.status());
  }
  if (next == nullptr) return false;
  const header start{out.held.secret, out.held.peer, out.sent++};
  next->size = 0;
  for (const auto piece : {bytes_of(start), head, body}) {
    copy_bytes(next->memory.data() + next->size, piece.data(), piece.size());
    next->size += piece.size();
  }
  next->peer = out.given.peer;
  next->to = out.to;
  ++out.tokens;
  ++tokens_;
  out.unposted.push_back(next);
  if (out.unposted.size() == 1 && post_sends(out) == 0) backlogged_.insert(out.given.peer);
  return true;
}

std::size_t frame_exchange::post_sends(stream& out) {
  std::size_t posted = 0;
  for (; !out.unposted.empty(); ++posted) {
    fragment& next = *out.unposted.front();
    const auto result =
        ::fi_send(fabric_.use(lane::frames), next.memory.data(), next.size, next.local, *next.to, &next);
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
    if (::fi_recv(fabric_.use(lane::frames), next.memory.data(), next.memory.size(), next.local, FI_ADDR_UNSPEC,
                  &next) != 0)
      break;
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
  if (found == streams_.end()) return;
  stream& out = found->second;
  --out.tokens;
  --tokens_;
  if (failure != 0) fail(out, lost_by("send over the fabric", failure));
  if (!out.failure.ok()) return;
  out.is_open = true;
  if (out.tokens == 0 && std::exchange(out.owed_drained, false) && !out.muted) events_.on_drained(peer);
}

void frame_exchange::on_received(bytes_view data) {
  byte_reader reader{data};
  const auto start = reader.get<header>();
  const auto found = streams_.find(start.peer);
  if (!reader.ok() || found == streams_.end() || found->second.given.secret != start.secret) return;
  stream& in = found->second;
  if (start.number != in.received) {
    if (start.number - in.received > most_early ||
        !in.early.try_emplace(start.number, reader.rest().begin(), reader.rest().end()).second)
      fail(in, {errc::protocol_error, "the fabric has lost or repeated one of its frames"});
    return;
  }
  deliver(in, reader.rest());
  while (const auto next = in.early.extract(in.received)) deliver(in, next.mapped());
}

void frame_exchange::deliver(stream& in, bytes_view frame) {
  ++in.received;
  if (!frame.empty() && !in.muted) events_.on_frame(in.given.peer, frame);
}

void frame_exchange::fail(stream& which, status cause) {
  if (!which.failure.ok()) return;
  which.failure = std::move(cause);
  drop_unposted(which);
  failed_.push_back(which.given.peer);
}

void frame_exchange::drop_unposted(stream& out) {
  for (fragment* each : out.unposted) sends_.give_back(*each);
  out.tokens -= out.unposted.size();
  tokens_ -= out.unposted.size();
  out.unposted.clear();
}

}  // namespace comm::detail::ofi
