#include "transports/tcp/connector.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "libcomm/os/exhaustion.hpp"
#include "libcomm/os/host.hpp"
#include "transports/tcp/probe.hpp"
#include "transports/tcp/tcp.hpp"

namespace comm::detail::tcp {
namespace {

std::optional<listen_addresses> addresses_in(const worker_address& address) {
  const auto* part = address.find("tcp");
  return part == nullptr ? std::nullopt : listen_addresses::decode(part->data);
}

status damaged_address() {
  return {errc::unreachable, "its TCP address is missing or damaged"};
}

/// False if the caller has gone.
bool reply(tls::proved_caller& caller, link_reply given) {
  return caller.exchange.reply(bytes_of(given));
}

}  // namespace

time_point connector::pending::due() const noexcept {
  if (!failure.ok() || parts.socket) return {};
  return call ? call->due() : time_point::max();
}

connector::connector(const driver_context& context, owner& user)
    : context_{context},
      owner_{user},
      interfaces_{context.single_host ? interfaces{} : interfaces{context.config.interfaces}},
      listener_{context, interfaces_} {}

status connector::reach(const worker_address& address) const {
  const auto theirs = addresses_in(address);
  if (!theirs) return damaged_address();
  if (address.host == context_.self.host) return {};
  if (theirs->places.empty()) return {errc::unreachable, "it is on another host, and listens on loopback only"};
  if (!interfaces_.candidates(theirs->places).empty()) return {};
  std::string list;
  for (const auto& place : theirs->places) list += (list.empty() ? "" : ", ") + place.address.text();
  return {errc::unreachable, "each of its addresses (" + list + ") is this host's too" +
                                 (interfaces_.restricted() ? ", or lies beyond COMM_INTERFACES" : "")};
}

std::unique_ptr<death_probe> connector::make_probe(const worker_address& address) const {
  const auto theirs = addresses_in(address);
  return theirs ? tcp::make_probe(where().process, interfaces_, *theirs) : nullptr;
}

void connector::connect(int peer, const worker_address& address) {
  if (is_pending(peer)) return;
  pending entry;
  entry.failure = prepare(entry, address);
  add(peer, std::move(entry));
  update_due();
}

void connector::add(int peer, pending entry) {
  by_worker_.emplace(entry.id, peer);
  index(peer, pending_.emplace(peer, std::move(entry)).first->second);
}

void connector::cancel(int peer) {
  const auto removed = pending_.extract(peer);
  if (removed.empty()) return;
  unindex(peer, removed.mapped());
  by_worker_.erase({removed.mapped().id, peer});
}

void connector::index(int peer, pending& entry) {
  if (entry.call) entry.indexed_descriptors = entry.call->sockets();
  if (entry.parts.monitor) entry.indexed_descriptors.push_back(entry.parts.monitor.get());
  for (const int fd : entry.indexed_descriptors) by_descriptor_[fd] = peer;
  entry.indexed_due = entry.due();
  by_due_.emplace(entry.indexed_due, peer);
}

void connector::unindex(int peer, pending& entry) {
  for (const int fd : std::exchange(entry.indexed_descriptors, {})) by_descriptor_.erase(fd);
  by_due_.erase({entry.indexed_due, peer});
}

int connector::pending_peer(worker_id id) const {
  const auto found = by_worker_.lower_bound({id, 0});
  return found != by_worker_.end() && found->first == id ? found->second : -1;
}

status connector::prepare(pending& entry, const worker_address& address) {
  entry.id = address.id;
  entry.parts.host = address.host;
  entry.parts.same_host = address.host == context_.self.host;
  if (address.id == context_.self.id) return connect_to_self(entry.parts);
  const auto theirs = addresses_in(address);
  if (!theirs) return damaged_address();
  const auto places = entry.parts.same_host ? std::vector{theirs->loopback} : interfaces_.candidates(theirs->places);
  if (places.empty()) return reach(address);
  if (entry.parts.same_host && !watch_process(entry.parts, theirs->process)) return loss_from(0);
  const dial::callee whom{address.id, identity::kind_to_reach(address), context_.self.key_to_reach(address),
                          entry.parts.same_host};
  entry.call.emplace(context_, where().process, whom, places);
  return {};
}

status connector::connect_to_self(channel& parts) try {
  descriptor socket = connect_to_itself(where().loopback.address);
  if (!socket) return system_failure("connect a worker to itself");
  parts.socket = {context_.host, std::move(socket)};
  if (!context_.config.encryption) return {};
  const auto key = random_value<secret_key>();
  parts.tls_out = std::make_shared<tls::session>(tls::session::client(key, {}));
  parts.tls_in = std::make_shared<tls::session>(tls::session::server({key}, {}));
  // The handshake's last message goes with the first frame.
  for (const auto& [from, to] : {std::pair{parts.tls_out, parts.tls_in}, {parts.tls_in, parts.tls_out}}) {
    const bytes flight = from->take_output();
    bytes_view rest = flight;
    to->open(rest, {});
  }
  return parts.tls_in->failure().ok() ? parts.tls_out->failure() : parts.tls_in->failure();
} catch (const std::exception& problem) {
  return status_of(problem, errc::system);
}

void connector::use_for_frames(channel& parts, watched_fd socket, const std::shared_ptr<tls::session>& tls) const {
  parts.socket = std::move(socket);
  if (context_.config.encryption) parts.tls_out = parts.tls_in = tls;
}

bool connector::watch_process(channel& parts, const process_name& process) {
  if (!where().process.can_watch(process)) return true;
  descriptor pidfd = open_pidfd(static_cast<int>(process.pid));
  if (!pidfd && errno == ESRCH) return false;
  if (!pidfd) context_.log.info(system_failure("watch a peer's process, only its socket").message());
  parts.monitor = {context_.host, std::move(pidfd)};
  return true;
}

void connector::on_ready(int fd) {
  if (const auto found = by_descriptor_.find(fd); found != by_descriptor_.end()) {
    advance(found->second);
  } else if (fd == listener_.callers().fd()) {
    accept_callers();
  }
  update_due();
}

void connector::poll() {
  const time_point now = context_.host.now();
  if (now >= listener_.callers().due()) accept_callers();
  std::vector<int> overdue;
  for (auto next = by_due_.begin(); next != by_due_.end() && next->first <= now; ++next)
    overdue.push_back(next->second);
  for (const int peer : overdue) advance(peer);
  update_due();
}

void connector::update_due() {
  due_ = listener_.callers().due();
  if (!by_due_.empty()) due_ = std::min(due_, by_due_.begin()->first);
}

void connector::advance(int peer) {
  pending& entry = pending_.at(peer);
  unindex(peer, entry);
  step(peer, entry);
  if (is_pending(peer)) index(peer, entry);
}

void connector::step(int peer, pending& entry) {
  if (!entry.failure.ok() || entry.parts.socket) return finish(peer, entry.failure);
  if (!entry.call) {
    if (const auto end = end_of(entry.parts.monitor.get())) finish(peer, loss_from(*end));
    return;
  }
  // Check the monitor before the socket: a process may have accepted, sent frames and ended, leaving its reply unread.
  const bool monitor_fired = entry.parts.monitor.is_readable();
  auto [accepted, tls] = entry.call->advance();
  if (accepted && (entry.parts.same_host || entry.parts.monitor)) {
    use_for_frames(entry.parts, std::move(accepted), tls);
    return finish(peer, {});
  }
  if (accepted) {
    entry.parts.monitor = std::move(accepted);
    entry.call->make_second();
  }
  if (monitor_fired && entry.parts.same_host) return finish(peer, loss_from(0));
  if (entry.call->has_failed()) return finish(peer, entry.call->failure());
  // Between hosts the reply may still be in flight. Stop watching the monitor, so that the loop does not spin until
  // the dial ends.
  if (monitor_fired) entry.parts.monitor.ignore();
}

void connector::finish(int peer, status outcome) {
  channel made = std::move(pending_.at(peer).parts);
  cancel(peer);
  if (!outcome.ok()) return owner_.on_failed(peer, std::move(outcome));
  if (made.monitor) made.monitor.wait_for(EPOLLIN);
  tune_for_frames(made.socket.get());
  if (made.same_host) stop_pacing(made.socket.get());
  owner_.on_connected(peer, std::move(made));
}

void connector::accept_callers() {
  for (tls::proved_caller& caller : listener_.callers().poll(context_.host.now())) {
    byte_reader in{caller.exchange.message()};
    const auto request = in.get<link_request>();
    const worker_id id = caller.exchange.tls()->client().id;
    if (!in.ok() || end_of(caller.socket.get())) continue;  // it gave up, or was called first
    if (request.which == connection_role::first)
      accept_first(caller, id, request.process);
    else
      accept_second(caller, id);
  }
}

void connector::accept_first(tls::proved_caller& caller, worker_id id, const process_name& process) {
  // If this side is dialling the same worker, read its reply first: it may have accepted already.
  if (const int own = pending_peer(id); own >= 0 && pending_.at(own).call) advance(own);

  pending fresh{.id = id};
  fresh.parts.host = process.host;
  fresh.parts.same_host = process.host == context_.self.host;
  if (!watch_process(fresh.parts, process)) return;
  const int peer = context_.events.admit(id);
  const auto found = pending_.find(peer);
  // If both sides have sent a request, the lower id's connection wins.
  const bool is_taken =
      found != pending_.end() && (found->second.awaits_second() ||
                                  (found->second.call && found->second.call->awaits_reply() && context_.self.id < id));
  if (peer < 0 || is_taken || owner_.is_connected(peer)) {
    reply(caller, peer < 0 && peer != admit_later ? link_reply::refused : link_reply::later);
    return;
  }
  if (!caller.objection.ok()) {
    reply(caller, link_reply::refused);
    cancel(peer);
    return owner_.on_failed(peer, caller.objection);
  }
  reply(caller, link_reply::accepted);  // if it has gone, the socket's end reports that
  watched_fd socket{context_.host, std::move(caller.socket)};
  if (fresh.parts.same_host) {
    use_for_frames(fresh.parts, std::move(socket), caller.exchange.tls());
  } else {
    end_on_silence(socket.get(), context_.config.silence_timeout);
    fresh.parts.monitor = std::move(socket);
  }
  cancel(peer);
  add(peer, std::move(fresh));
  advance(peer);
}

void connector::accept_second(tls::proved_caller& caller, worker_id id) {
  const auto found = pending_.find(pending_peer(id));
  if (found == pending_.end() || !found->second.awaits_second() || found->second.call) {
    reply(caller, link_reply::refused);
  } else if (!caller.objection.ok()) {
    reply(caller, link_reply::refused);
    finish(found->first, caller.objection);
  } else if (reply(caller, link_reply::accepted)) {
    use_for_frames(found->second.parts, {context_.host, std::move(caller.socket)}, caller.exchange.tls());
    finish(found->first, {});
  }
}

}  // namespace comm::detail::tcp
