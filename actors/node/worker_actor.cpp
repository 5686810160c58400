#include "actors/node/worker_actor.hpp"

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "libcomm/memory/buffer_access.hpp"

namespace comm::detail {

worker_actor::worker_actor(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)}, node_{*owner}, matcher_{*this, owner->config()} {}

transport_list worker_actor::copy_of_transports() const {
  const std::lock_guard lock{transports_mutex_};
  return transports_;
}

void worker_actor::supervise(transport_list transports) {
  {
    const std::lock_guard lock{transports_mutex_};
    transports_.swap(transports);
  }
  // The link to ourselves joins when it is first used.
  for (const auto& each : transports_)
    if (each->traits().name != "self") add_source(&*each, poll_rate::every_turn);
}

void worker_actor::on_each_loss(loss_handler handler) {
  for (const auto& [peer, reason] : lost_) handler(peer, reason);
  loss_handlers_.push_back(std::move(handler));
}

// Requests

void worker_actor::submit_rare(request_state& request) {
  if (!closed_.ok()) return finish(request, closed_);
  show(request);
  if (request.kind == op::withdraw) return withdraw(request);
  tasks_.insert(&request);
  request.extra->work->start(request);
}

void worker_actor::interrupt(const ticket& which, errc why) {
  if (matcher_.interrupt(which, why)) return;
  for (auto* request : tasks_)
    if (is_ticket_of(which, *request)) return request->extra->work->interrupt(why);
  for (auto& [number, pending] : withdrawals_) {
    if (pending.request == nullptr || !is_ticket_of(which, *pending.request) || why != errc::timed_out) continue;
    auto& request = *std::exchange(pending.request, nullptr);
    const std::string writer = pending.awaited.empty() ? "peers" : name_of(*pending.awaited.begin());
    return finish(request, interruption(request, why, "waiting for " + writer + ", which may still write the region"));
  }
  // A receive that has been matched is with the endpoint that fetches it.
  if (why == errc::timed_out)
    node_.for_each_endpoint([&](endpoint_actor& each) { tell<&endpoint_actor::interrupt>(each, which, why); });
}

void worker_actor::watch_poster(caf::abstract_actor& poster) {
  const caf::actor_id id = last_poster_ = poster.id();
  if (!posters_.insert(id).second) return;
  poster.attach_functor([self = actor_ref{*this}, id] { tell_by_mail<&worker_actor::on_poster_ended>(*self, id); });
}

void worker_actor::on_poster_ended(caf::actor_id id) {
  posters_.erase(id);
  last_poster_ = 0;
  matcher_.fail_if([this](const request_state& request) { return request.owner != nullptr && orphaned(request); },
                   {errc::cancelled, "its actor has ended"});
}

void worker_actor::on_exported_ended(caf::actor_id id, const caf::error& reason) {
  if (closed_.ok()) node_.actors().on_ended(id, reason);
}

// Exposed memory

template <class Use>
void worker_actor::for_each_key(region& handle, Use use) {
  for (const auto& each : transports_)
    if (each->has_memory()) use(*each, messenger_access::keys_of(handle)[key_index_of(*each)]);
}

region worker_actor::expose(bytes_view memory, permission mode) {
  region handle = messenger_access::make_region(node_.self().id, ++last_region_, memory.size(), mode);
  const access allowed = mode == permission::writable ? access::writable : access::read_only;
  if (!memory.empty())
    for_each_key(handle, [&](transport_actor& transport, remote_key& key) {
      key = transport.memory().expose(for_reading(memory), allowed).value_or(remote_key{});
    });
  regions_[last_region_] = {for_reading(memory), handle};
  return handle;
}

void worker_actor::withdraw(request_state& request) {
  const std::uint64_t number = messenger_access::number_of(request.extra->remote);
  const auto found = regions_.find(number);
  if (found == regions_.end() || found->second.handle != request.extra->remote || !*found->second.open)
    return finish(request, {errc::invalid_argument, "this worker has no such region, or has withdrawn it already"});
  *found->second.open = false;
  for_each_key(found->second.handle, [](transport_actor& transport, const remote_key& key) {
    if (key != remote_key{}) transport.memory().withdraw(key);
  });
  // A reader checks after copying, so only writers need to be waited for.
  const bool writable = found->second.handle.writable();
  withdrawals_[number] = {writable ? &request : nullptr, {any_source}};
  if (!writable) finish(request);
  // A peer dials before it writes, so after a look at the descriptors every writer has an endpoint.
  home().need_descriptors(1);
  perform_after(duration{}, [this, number] { perform_after(duration{}, [this, number] { ask_writers(number); }); });
}

void worker_actor::ask_writers(std::uint64_t number) {
  home().need_descriptors(-1);
  const auto found = withdrawals_.find(number);
  if (found == withdrawals_.end()) return;
  found->second.awaited.clear();
  node_.for_each_endpoint([&](endpoint_actor& each) {
    if (lost_.contains(each.peer())) return;
    found->second.awaited.insert(each.peer());
    send(each.peer(), {.kind = frame_kind::quiesce, .id = number});
  });
  settle_withdrawals();
}

void worker_actor::settle_withdrawals() {
  std::erase_if(withdrawals_, [this](const auto& entry) {
    const auto& [number, pending] = entry;
    if (!pending.awaited.empty()) return false;
    for_each_key(regions_.at(number).handle, [](transport_actor& transport, const remote_key& key) {
      if (key != remote_key{}) tell<&transport_actor::release>(transport, key);
    });
    regions_.erase(number);
    if (pending.request != nullptr) finish(*pending.request);
    return true;
  });
}

// From the endpoints

void worker_actor::overdrawn(int peer) {
  tell<&endpoint_actor::abort>(node_.endpoint(peer),
                               node_.peers().describe_loss(peer, {errc::protocol_error, "it sent beyond its credit"}));
}

void worker_actor::on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared) {
  if (!matcher_.on_offer(peer, head, ref, std::move(shared))) overdrawn(peer);
}

void worker_actor::on_control(int peer, const control_head& head, bytes_view body) {
  if (head.kind == frame_kind::starved) {
    matcher_.on_starved(peer, head.small % tag_pools);
  } else if (head.kind == frame_kind::quiesced) {
    if (const auto found = withdrawals_.find(head.id); found != withdrawals_.end()) found->second.awaited.erase(peer);
    settle_withdrawals();
  } else if (head.kind == frame_kind::notice) {
    if (const auto found = notice_handlers_.find(topic{head.small}); found != notice_handlers_.end())
      found->second(peer, head, body);
  } else {
    matcher_.on_recall(peer, head.id, head.kind == frame_kind::revoked);
  }
}

void worker_actor::on_peer_lost(int peer, const status& reason) {
  lost_[peer] = reason;
  // The handlers come first, so that what they revoke fails with their reason.
  for (const auto& handler : loss_handlers_) handler(peer, reason);
  matcher_.on_peer_lost(peer, reason);
  for (auto& [number, pending] : withdrawals_) pending.awaited.erase(peer);
  settle_withdrawals();
}

// The matcher's calls

void worker_actor::fetch(int peer, const bulk_ref& ref, request_state& request) {
  tell<&endpoint_actor::fetch>(node_.endpoint(peer), ref, request);
}

void worker_actor::revoke(int peer, std::uint64_t id) {
  tell<&endpoint_actor::on_revoked>(node_.endpoint(peer), id);
}

void worker_actor::send(int peer, const control_head& head) {
  tell<&endpoint_actor::send_control>(node_.endpoint(peer), head, bytes_view{});
}

void worker_actor::watch(int peer) {
  node_.endpoint(peer);
}

std::string worker_actor::name_of(int peer) const {
  return node_.peers().name_of(peer);
}

// The end

void worker_actor::close(const status& reason) {
  closed_ = reason;
  loss_handlers_.clear();
  notice_handlers_.clear();
  matcher_.fail_if([](const request_state&) { return true; }, reason);
  for (auto& [number, pending] : withdrawals_)
    if (auto* request = std::exchange(pending.request, nullptr)) finish(*request, reason);
  for (auto* request : std::vector(tasks_.begin(), tasks_.end()))
    if (tasks_.contains(request)) request->extra->work->interrupt(errc::closed);
}

void worker_actor::release_transports() {
  withdrawals_.clear();
  for (const auto& each : transports_) {
    remove_source(&*each);
    tell<&transport_actor::shut_down>(*each);
  }
  supervise({});
}

}  // namespace comm::detail
