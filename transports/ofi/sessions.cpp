#include "transports/ofi/sessions.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>

#include "transports/tcp/tcp.hpp"

namespace comm::detail::ofi {
namespace {

/// How long to wait for another frame from a peer that is gone.
constexpr duration drain_timeout = std::chrono::milliseconds{30};
/// A busy loop reads the clock for its pings only this seldom.
constexpr unsigned polls_per_clock = 64;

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

}  // namespace

sessions::sessions(const driver_context& context, const parts& served)
    : context_{context},
      parts_{served},
      provider_{provider_of(served.port.owner().info())},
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
  status same = check_provider(provider);
  if (!same.ok() && !is_asked_for(context_.config)) warn_of_fallback(same);
  return same;
}

std::unique_ptr<death_probe> sessions::make_probe(const worker_address& peer) {
  return control_->make_probe(unwrap(peer).first);
}

sessions::session& sessions::mark_pending(int peer) {
  needs_poll_ = true;
  pending_.insert(peer);
  return sessions_.try_emplace(peer, parts_.frames.stream_of(peer));
}

// The driver's calls

void sessions::connect(int peer, const worker_address& address) {
  if (has_session(peer)) return;
  mark_pending(peer);
  control_->as_link()->connect(peer, unwrap(address).first);
}

send_result sessions::try_send(int peer, bytes_view head, bytes_view body) {
  session* with = sessions_.find(peer);
  if (with == nullptr || with->closing) return send_result::full;
  if (with->way == path::fabric) [[likely]] {
    if (!with->is_checking) check_soon(*with);
    return parts_.frames.try_send(with->stream, head, body);
  }
  if (with->way == path::control && with->queued_control.empty())
    return control_->as_link()->try_send(peer, head, body);
  with->stream.owed_drained = true;
  return send_result::full;
}

void sessions::start(const remote_memory::transfer& work, transfer_engine::direction way) {
  session* with = sessions_.find(work.peer);
  if (with == nullptr || with->closing) return parts_.transfers.reject(work, {errc::peer_lost, "the peer is gone"});
  if (with->way == path::control)
    return parts_.transfers.reject(work, {errc::refused, "the fabric does not lead to it"});
  if (with->way == path::fabric && !with->is_checking) check_soon(*with);
  parts_.transfers.start(work, way);
}

void sessions::close(int peer) {
  if (const session* known = sessions_.find(peer); known == nullptr || known->closing) return;
  session& with = mark_pending(peer);
  with.closing = true;
  with.stream.muted = true;
  if (with.way != path::control) with.queued_control.insert(control_kind::goodbye);
  const status reason{errc::closed, "the link was closed"};
  parts_.transfers.abandon(peer, reason);
  send_queued_control(with);
  // With frames under way the control link stays until the peer has them all, so that the peer can tell
  // a close from a death.
  if (with.stream.sent <= 1) end(peer, reason);
}

// The control link's events

int sessions::admit(worker_id id) {
  const int peer = muted_ ? -1 : context_.events.admit(id);
  if (peer < 0) return peer;
  // The old session keeps its number until its last frames have come.
  if (const session* old = sessions_.find(peer); old != nullptr && !old->loss.ok()) return admit_later;
  mark_pending(peer);
  return peer;
}

void sessions::on_frame(int peer, bytes_view frame) {
  if (const session* known = sessions_.find(peer); known != nullptr && known->heard_fall_back) {
    if (known->way == path::control && reports(*known)) context_.events.on_frame(peer, frame);
    return;
  }
  session& with = mark_pending(peer);
  try {
    byte_reader in{frame};
    on_control(with, in);
    if (!in.ok() || !in.rest().empty()) mark_lost(with, {errc::protocol_error, "it sent a malformed control message"});
  } catch (const error& failure) {
    mark_lost(with, failure.status());
  }
}

void sessions::on_control(session& with, byte_reader& in) {
  switch (const auto kind = in.get<control_kind>()) {
    case control_kind::hello: return on_hello(with, in);
    case control_kind::client_hello:
    case control_kind::server_hello: return on_tls_flight(with, kind, in);
    case control_kind::probed:
      if (with.stream.sent == 0) in.fail();
      with.heard_probed = in.ok();
      return;
    case control_kind::ping:
      if (with.way != path::control) with.queued_control.insert(control_kind::pong);
      return;
    case control_kind::pong: return on_pong(with, in.get<std::uint32_t>());
    case control_kind::goodbye: with.last_count = in.get<std::uint32_t>(); return;
    case control_kind::fall_back: return on_fall_back(with);
  }
  in.fail();
}

void sessions::on_drained(int peer) {
  const session* with = sessions_.find(peer);
  if (with == nullptr || with->way != path::control || !with->queued_control.empty())
    mark_pending(peer);
  else if (reports(*with))
    context_.events.on_drained(peer);
}

void sessions::on_closed(int peer, status reason) {
  session& with = mark_pending(peer);
  if (reason.code() == errc::closed && !with.last_count && !with.heard_fall_back)
    reason = check_descriptor_limit({errc::peer_lost, "the fabric failed on its side"});
  else if (reason.code() == errc::closed && with.last_count > 1U)
    reason = {errc::peer_lost, "it closed the connection, but the fabric did not bring its last frames"};
  // The control link's reason is more precise than that of an earlier failed send.
  if (with.loss.code() == errc::peer_lost || with.loss.code() == errc::exhausted) with.loss = {};
  mark_lost(with, std::move(reason));
}

// Advancing and ending

void sessions::mark_lost(session& with, status reason) {
  if (!with.loss.ok()) return;
  with.loss = std::move(reason);
  with.drain_deadline = now() + (with.greeted && with.way != path::control ? drain_timeout : duration{});
}

bytes sessions::compose(const session& with, control_kind what) const {
  byte_writer out;
  out.put(what);
  if (what == control_kind::hello) put_hello(out, with);
  if (what == control_kind::client_hello) out.put_block(with.client_hello);
  if (what == control_kind::server_hello) out.put_block(with.server_hello);
  if (what == control_kind::pong) out.put(with.stream.received);
  if (what == control_kind::goodbye) out.put(with.stream.sent);
  return out.take();
}

void sessions::send_queued_control(session& with) {
  auto& queued = with.queued_control;
  while (!queued.empty() &&
         control_->as_link()->try_send(with.stream.peer, compose(with, *queued.begin()), {}) != send_result::full)
    queued.erase(queued.begin());
}

status sessions::advance(session& with, bool queue_was_empty) {
  frame_exchange::stream& stream = with.stream;
  if (stream.failure.code() == errc::protocol_error) return stream.failure;
  if (!stream.failure.ok() && !stream.is_stopped && with.loss.ok())
    give_up_fabric(with, check_descriptor_limit(stream.failure));
  if (with.way == path::undecided) advance_opening(with);
  send_queued_control(with);
  if (with.way == path::control && with.queued_control.empty() && std::exchange(stream.owed_drained, false) &&
      reports(with))
    context_.events.on_drained(stream.peer);

  if (with.last_count && (with.closing || *with.last_count == stream.received))
    return {errc::closed, "it closed the connection"};
  if (with.loss.ok()) return {};
  if (std::exchange(with.received_then, stream.received) != stream.received)
    with.drain_deadline = now() + drain_timeout;
  // Do not drain a peer that has broken the protocol: it may never stop sending.
  const bool is_over =
      with.closing || with.loss.code() == errc::protocol_error || (queue_was_empty && now() >= with.drain_deadline);
  return is_over ? with.loss : status{};
}

std::size_t sessions::poll(bool queue_was_empty) {
  std::size_t done = control_->poll();
  if (parts_.frames.has_changed())
    for (const int peer : parts_.frames.take_changed())
      if (has_session(peer)) mark_pending(peer);
  if (!pings_.empty() && polls_until_clock_-- == 0) {
    polls_until_clock_ = polls_per_clock;
    send_due_pings();
  }
  for (auto next = pending_.begin(); next != pending_.end();) {
    const int peer = *next++;
    session& with = *sessions_.find(peer);
    if (const status reason = advance(with, queue_was_empty); !reason.ok()) {
      end(peer, reason);
      ++done;
    } else if (with.loss.ok() && !with.last_count) {
      pending_.erase(peer);
    }
  }
  needs_poll_ = false;
  return done;
}

void sessions::end(int peer, const status& reason) {
  const session& with = *sessions_.find(peer);
  const bool is_reported = reports(with);
  control_->as_link()->close(peer);
  pings_.erase({with.next_ping, peer});
  pending_.erase(peer);
  sessions_.erase(peer);
  parts_.frames.forget(peer);
  parts_.transfers.forget(peer, reason);
  if (is_reported) context_.events.on_closed(peer, reason);
}

bool sessions::arm() {
  if (needs_poll_ || parts_.frames.has_changed()) return false;
  time_point due = pings_.empty() ? time_point::max() : pings_.begin()->first;
  for (const int peer : pending_) due = std::min(due, sessions_.find(peer)->drain_deadline);
  if (due != time_point::max()) context_.host.poll_at(due);
  polls_until_clock_ = 0;
  return control_->arm();
}

void sessions::mute() {
  muted_ = true;
  for (const auto& [peer, with] : sessions_) with.stream.muted = true;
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
    const session& with = item.second;
    return with.loss.ok() && with.way == path::fabric && with.stream.tokens != 0;
  });
}

bool sessions::has_unconfirmed() const {
  return std::ranges::any_of(sessions_, [](const auto& item) { return item.second.closing; });
}

}  // namespace comm::detail::ofi
