#include "transports/tcp/connector.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "libcomm/os/host.hpp"

namespace comm::detail::tcp {
namespace {

std::optional<contact> contact_in(const worker_address& address) {
  const auto* part = address.find("tcp");
  return part == nullptr ? std::nullopt : contact::decode(part->data);
}

status damaged_address() {
  return {errc::unreachable, "its TCP address is missing or damaged"};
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
  const auto theirs = contact_in(address);
  if (!theirs) return damaged_address();
  if (address.host == context_.self.host) return {};
  if (theirs->places.empty()) return {errc::unreachable, "it is on another host, and listens on loopback only"};
  if (!interfaces_.candidates(theirs->places).empty()) return {};
  std::string list;
  for (const auto& place : theirs->places) list += (list.empty() ? "" : ", ") + place.address.text();
  return {errc::unreachable, "each of its addresses (" + list + ") is this host's too" +
                                 (interfaces_.restricted() ? ", or lies beyond COMM_INTERFACES" : "")};
}

void connector::connect(int peer, const worker_address& address) {
  const auto [entry, is_new] = pending_.try_emplace(peer);
  if (!is_new) return;
  entry->second.failure = prepare(entry->second, address);
  due_ = {};
}

status connector::prepare(pending& entry, const worker_address& address) {
  entry.id = address.id;
  entry.parts.same_host = address.host == context_.self.host;
  if (address.id == context_.self.id) {
    descriptor socket = connect_to_itself(where().loopback.address);
    if (!socket) return system_failure("connect a worker to itself");
    entry.parts.socket = {context_.host, std::move(socket)};
    return {};
  }
  const auto theirs = contact_in(address);
  if (!theirs) return damaged_address();
  const auto places = entry.parts.same_host ? std::vector{theirs->loopback} : interfaces_.candidates(theirs->places);
  if (places.empty()) return reach(address);
  if (entry.parts.same_host && !watch_process(entry.parts, theirs->process)) return loss_from(0);
  const dial::callee whom{address.id, identity::kind_to_reach(address), context_.self.key_to_reach(address),
                          entry.parts.same_host};
  entry.call.emplace(context_, where().process, whom, places);
  return {};
}

bool connector::watch_process(channel& parts, const process_name& process) {
  if (!where().process.can_watch(process)) return true;
  descriptor pidfd = open_pidfd(static_cast<int>(process.pid));
  if (!pidfd && errno == ESRCH) return false;
  if (!pidfd) context_.log.info(system_failure("watch a peer's process, only its socket").message());
  parts.guard = {context_.host, std::move(pidfd)};
  return true;
}

void connector::on_ready(int fd) {
  const auto found = std::ranges::find_if(pending_, [&](const auto& item) {
    return item.second.parts.guard.get() == fd || (item.second.call && item.second.call->owns(fd));
  });
  if (found != pending_.end()) {
    advance(found->first);
  } else if (auto caller = listener_.on_ready(fd)) {
    if (caller->claimed.which == ordinal::first) {
      consider_first(std::move(*caller));
    } else {
      consider_second(std::move(*caller));
    }
  }
  update_due();
}

void connector::poll() {
  const time_point now = context_.host.now();
  listener_.on_time();
  for (auto next = pending_.begin(); next != pending_.end();)
    if (const auto& [peer, entry] = *next++; now >= entry.due()) advance(peer);
  update_due();
}

void connector::update_due() {
  due_ = listener_.due();
  for (const auto& [peer, entry] : pending_) due_ = std::min(due_, entry.due());
}

void connector::advance(int peer) {
  pending& entry = pending_.at(peer);
  if (!entry.failure.ok() || entry.parts.socket) return finish(peer, entry.failure);
  if (!entry.call) {
    if (const auto end = end_of(entry.parts.guard.get())) finish(peer, loss_from(*end));
    return;
  }
  // Asked first: a process that accepted, sent frames and ended has left its verdict to be read.
  const bool guard_fired = entry.parts.guard.is_readable();
  watched accepted = entry.call->advance();
  if (accepted && (entry.parts.same_host || entry.parts.guard)) {
    entry.parts.socket = std::move(accepted);
    return finish(peer, {});
  }
  if (accepted) {
    entry.parts.guard = std::move(accepted);
    entry.call->make_second();
  }
  if (guard_fired && entry.parts.same_host) return finish(peer, loss_from(0));
  if (entry.call->has_failed()) return finish(peer, entry.call->failure());
  // Between hosts that verdict may still be on its way. The dial ends by itself, and until then must not spin.
  if (guard_fired) entry.parts.guard.ignore();
}

void connector::finish(int peer, status outcome) {
  channel made = std::move(pending_.at(peer).parts);
  pending_.erase(peer);
  if (!outcome.ok()) return owner_.on_failed(peer, std::move(outcome));
  if (made.guard) made.guard.wait_for(EPOLLIN);
  tune_for_frames(made.socket.get());
  if (made.same_host) stop_pacing(made.socket.get());
  owner_.on_connected(peer, std::move(made));
}

void connector::consider_first(applicant caller) {
  const worker_id id = caller.claimed.id;
  // A verdict that has arrived for a call of this side's settles the matter.
  const auto own = std::ranges::find(pending_, id, [](const auto& item) { return item.second.id; });
  if (own != pending_.end() && own->second.call) advance(own->first);

  pending fresh{.id = id};
  fresh.parts.same_host = caller.claimed.process.host == context_.self.host;
  if (!watch_process(fresh.parts, caller.claimed.process)) return;
  const int peer = context_.events.admit(id);
  const auto found = pending_.find(peer);
  // When both sides have made their claim, the lower id's call stands.
  const bool is_taken = found != pending_.end() &&
                        (found->second.awaits_second() ||
                         (found->second.call && found->second.call->awaits_verdict() && context_.self.id < id));
  if (peer < 0 || is_taken || owner_.is_connected(peer)) {
    caller.tell(peer < 0 ? answer::refused : answer::later);
    return;
  }
  if (!caller.obstacle.ok()) {
    caller.tell(answer::refused);
    pending_.erase(peer);
    return owner_.on_failed(peer, caller.obstacle);
  }
  caller.tell(answer::accepted);  // if it has gone, the socket's end reports that
  if (!fresh.parts.same_host) end_on_silence(caller.socket.get(), context_.config.silence_timeout);
  (fresh.parts.same_host ? fresh.parts.socket : fresh.parts.guard) = std::move(caller.socket);
  pending_.erase(peer);
  pending_.emplace(peer, std::move(fresh));
  advance(peer);
}

void connector::consider_second(applicant caller) {
  const auto found = std::ranges::find_if(pending_, [&](const auto& item) {
    return item.second.id == caller.claimed.id && item.second.awaits_second() && !item.second.call;
  });
  if (found == pending_.end()) {
    caller.tell(answer::refused);
  } else if (!caller.obstacle.ok()) {
    caller.tell(answer::refused);
    finish(found->first, caller.obstacle);
  } else if (caller.tell(answer::accepted)) {
    found->second.parts.socket = std::move(caller.socket);
    finish(found->first, {});
  }
}

}  // namespace comm::detail::tcp
