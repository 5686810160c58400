#include "transports/ofi/sessions.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>

#include "transports/tcp/tcp.hpp"

namespace comm::detail::ofi {
namespace {

/// How long to wait for another frame from a peer that is gone.
constexpr duration drain_timeout = std::chrono::milliseconds{30};
/// A peer that answers this often has also given its provider the time to connect. A stopped one does not answer.
constexpr int pongs_until_unreachable = 20;

/// The peer's address as the control link knows it, and its provider.
std::pair<worker_address, std::string> unwrap(const worker_address& address) {
  const auto* part = address.find("ofi");
  byte_reader in{part == nullptr ? bytes_view{} : bytes_view{part->data}};
  std::string provider = in.get_text();
  worker_address inner = address;
  inner.parts = {{"tcp", {}, {in.rest().begin(), in.rest().end()}}};
  return {std::move(inner), std::move(provider)};
}

std::string provider_of(const fi_info& info) {
  return std::string{info.fabric_attr->prov_name} + " with " + ::fi_tostr(&info.addr_format, FI_TYPE_ADDR_FORMAT);
}

status provider_mismatch(const std::string& theirs, const std::string& ours) {
  return {errc::unreachable, "it uses the libfabric provider " + theirs + ", and this side " + ours};
}

}  // namespace

sessions::sessions(const driver_context& context, const parts& served)
    : context_{context},
      parts_{served},
      provider_{provider_of(served.network.info())},
      control_{make_tcp_driver(
          {context.config, context.self, context.log, *this, *this, context.single_host, context.local_rank})} {}

bytes sessions::address() const {
  byte_writer out;
  out.put_text(provider_);
  out.put_raw(control_->address());
  return out.take();
}

status sessions::reach(const worker_address& peer) const {
  const auto [inner, provider] = unwrap(peer);
  if (status way = control_->reach(inner); !way.ok()) return way;
  return provider == provider_ ? status{} : provider_mismatch(provider, provider_);
}

sessions::session& sessions::mark_pending(int peer) {
  needs_poll_ = true;
  pending_.insert(peer);
  return sessions_.try_emplace(peer);
}

void sessions::connect(int peer, const worker_address& address) {
  if (has_session(peer)) return;
  mark_pending(peer);
  control_->as_link()->connect(peer, unwrap(address).first);
}

void sessions::close(int peer) {
  if (!is_open(peer)) return;
  session& with = mark_pending(peer);
  with.closing = true;
  with.queued_control.insert(control_kind::goodbye);
  parts_.frames.stream_of(peer).muted = true;
  const status reason{errc::closed, "the link was closed"};
  parts_.transfers.abandon(peer, reason);
  send_queued_control(peer, with);
  // With frames under way the control link stays until the peer has them all, so that the peer can tell
  // a close from a death.
  if (parts_.frames.stream_of(peer).sent <= 1) end(peer, reason);
}

int sessions::admit(worker_id id) {
  const int peer = muted_ ? -1 : context_.events.admit(id);
  if (peer < 0) return peer;
  // The old session keeps its number until its last frames have come.
  if (const session* old = sessions_.find(peer); old != nullptr && !old->loss.ok()) return admit_later;
  mark_pending(peer);
  return peer;
}

void sessions::on_frame(int peer, bytes_view frame) {
  session& with = mark_pending(peer);
  byte_reader in{frame};
  switch (in.get<control_kind>()) {
    case control_kind::hello: on_hello(peer, with, in); break;
    case control_kind::ping: with.queued_control.insert(control_kind::pong); break;
    case control_kind::pong:
      ++with.pongs;
      with.next_ping = now() + context_.config.silence_timeout / pongs_until_unreachable;
      break;
    case control_kind::goodbye: with.last_count = in.get<std::uint32_t>(); break;
    default: in.fail();
  }
  if (!in.ok() || !in.rest().empty()) mark_lost(peer, {errc::protocol_error, "it sent a malformed control message"});
}

void sessions::on_hello(int peer, session& with, byte_reader& in) {
  const std::string provider = in.get_text();
  const stream_credentials held{in.get<std::uint64_t>(), in.get<std::int32_t>()};
  const auto guards = in.get<remote_place>();
  const bytes_view frames_name = in.get_block();
  const bytes_view memory_name = in.get_block();
  if (std::exchange(with.greeted, true)) in.fail();
  if (!in.ok()) return;
  if (provider != provider_) return mark_lost(peer, provider_mismatch(provider, provider_));
  destination for_frames = parts_.network.add_peer(lane::frames, frames_name);
  destination for_memory = parts_.network.add_peer(lane::memory, memory_name);
  if (!for_frames || !for_memory)
    return mark_lost(peer, {errc::unreachable, "the provider refuses its fabric address"});
  parts_.frames.open(peer, std::move(for_frames), held);
  parts_.transfers.open(peer, std::move(for_memory), guards);
  with.next_ping = now() + context_.config.silence_timeout / pongs_until_unreachable;
}

void sessions::on_closed(int peer, status reason) {
  session& with = mark_pending(peer);
  if (reason.code() == errc::closed && !with.last_count)
    reason = check_descriptor_limit({errc::peer_lost, "the fabric failed on its side"});
  // The control link's reason is more precise than that of an earlier failed send.
  if (with.loss.code() == errc::peer_lost || with.loss.code() == errc::exhausted) with.loss = {};
  mark_lost(peer, std::move(reason));
}

void sessions::mark_lost(int peer, status reason) {
  session& with = mark_pending(peer);
  if (!with.loss.ok()) return;
  with.loss = std::move(reason);
  with.drain_deadline = now() + (with.greeted ? drain_timeout : duration{});
}

bytes sessions::compose(int peer, control_kind what) const {
  const auto& stream = parts_.frames.stream_of(peer);
  byte_writer out;
  out.put(what);
  if (what == control_kind::goodbye) out.put(stream.sent);
  if (what != control_kind::hello) return out.take();
  out.put_text(provider_);
  out.put(stream.given.secret);
  out.put(stream.given.peer);
  out.put(parts_.guards);
  for (const lane each : {lane::frames, lane::memory}) out.put_block(parts_.network.name(each));
  return out.take();
}

void sessions::send_queued_control(int peer, session& with) {
  while (!with.queued_control.empty() &&
         control_->as_link()->try_send(peer, compose(peer, *with.queued_control.begin()), {}) != send_result::full)
    with.queued_control.erase(with.queued_control.begin());
}

void sessions::check_opening(int peer, session& with) {
  if (parts_.frames.stream_of(peer).is_open) {
    with.next_ping = time_point::max();
  } else if (with.pongs >= pongs_until_unreachable) {
    with.next_ping = time_point::max();
    mark_lost(peer, check_descriptor_limit(
                        {errc::unreachable,
                         "it answers over TCP, but the fabric does not lead to it (see COMM_OFI_DEVICE)"}));
  } else if (now() >= with.next_ping) {
    with.next_ping = time_point::max();
    with.queued_control.insert(control_kind::ping);
  }
}

status sessions::advance(int peer, session& with, bool queue_was_empty) {
  check_opening(peer, with);
  send_queued_control(peer, with);
  const std::uint32_t received = parts_.frames.stream_of(peer).received;
  if (with.last_count && (with.closing || *with.last_count == received))
    return {errc::closed, "it closed the connection"};
  if (with.loss.ok()) return {};
  if (std::exchange(with.received_then, received) != received) with.drain_deadline = now() + drain_timeout;
  // Do not drain a peer that has broken the protocol: it may never stop sending.
  const bool is_over =
      with.closing || with.loss.code() == errc::protocol_error || (queue_was_empty && now() >= with.drain_deadline);
  return is_over ? with.loss : status{};
}

std::size_t sessions::poll(bool queue_was_empty) {
  std::size_t done = control_->poll();
  if (parts_.frames.has_failed())
    for (const int peer : parts_.frames.take_failed())
      if (has_session(peer)) mark_lost(peer, check_descriptor_limit(parts_.frames.stream_of(peer).failure));
  for (auto next = pending_.begin(); next != pending_.end();) {
    const int peer = *next++;
    session& with = *sessions_.find(peer);
    if (const status reason = advance(peer, with, queue_was_empty); !reason.ok()) {
      end(peer, reason);
      ++done;
    } else if (with.loss.ok() && !with.last_count && with.next_ping == time_point::max()) {
      pending_.erase(peer);
    }
  }
  needs_poll_ = false;
  return done;
}

void sessions::end(int peer, const status& reason) {
  const bool reports = is_open(peer) && !muted_;
  control_->as_link()->close(peer);
  parts_.frames.forget(peer);
  parts_.transfers.forget(peer, reason);
  sessions_.erase(peer);
  pending_.erase(peer);
  if (reports) context_.events.on_closed(peer, reason);
}

bool sessions::arm() {
  if (needs_poll_ || parts_.frames.has_failed()) return false;
  for (const int peer : pending_) {
    const session& with = *sessions_.find(peer);
    const time_point due = std::min(with.next_ping, with.drain_deadline);
    if (due != time_point::max()) context_.host.poll_at(due);
  }
  return control_->arm();
}

void sessions::mute() {
  muted_ = true;
  for (const auto& [peer, with] : sessions_) {
    parts_.frames.stream_of(peer).muted = true;
    parts_.transfers.abandon(peer, {errc::closed, "the worker has ended"});
  }
}

void sessions::watch(int fd, std::uint32_t events) {
  context_.host.watch(fd, events);
  control_fds_.insert(fd);
}

void sessions::unwatch(int fd) {
  context_.host.unwatch(fd);
  control_fds_.erase(fd);
}

void sessions::await_control(std::chrono::milliseconds limit) {
  std::vector<pollfd> entries;
  entries.reserve(control_fds_.size());
  for (const int fd : control_fds_) entries.push_back({fd, POLLIN, 0});
  ::poll(entries.data(), entries.size(), static_cast<int>(limit.count()));
  for (const pollfd& entry : entries)
    if (entry.revents != 0) on_ready(entry.fd, EPOLLIN);
}

bool sessions::has_unsent() const {
  return std::ranges::any_of(sessions_, [&](const auto& item) {
    const auto& stream = parts_.frames.stream_of(item.first);
    return item.second.loss.ok() && stream.is_open && stream.tokens != 0;
  });
}

bool sessions::has_unconfirmed() const {
  return std::ranges::any_of(sessions_, [](const auto& item) { return item.second.closing; });
}

}  // namespace comm::detail::ofi
