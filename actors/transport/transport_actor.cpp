#include "actors/transport/transport_actor.hpp"

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// The value in the last "name:value" entry for this driver.
std::optional<std::string> estimate_for(const std::string& name, const std::vector<std::string>& entries) {
  std::optional<std::string> found;
  for (const auto& entry : entries)
    if (const auto text = folded(entry); text.starts_with(name + ":")) found = text.substr(name.size() + 1);
  return found;
}

driver_traits with_users_estimates(driver_traits traits, const settings& config) {
  if (const auto text = estimate_for(traits.name, config.latency))
    traits.latency = parse_duration(*text).value_or(traits.latency);
  if (const auto text = estimate_for(traits.name, config.bandwidth))
    traits.bytes_per_second = static_cast<double>(parse_size(*text).value_or(0));
  return traits;
}

}  // namespace

transport_actor::transport_actor(caf::actor_config& config, runtime_ptr shared, std::shared_ptr<peer_table> peers)
    : polling_actor{config, std::move(shared)}, peers_{std::move(peers)} {}

opened_transport transport_actor::open(const runtime_ptr& shared, const std::shared_ptr<peer_table>& peers,
                                       const recipient<transport_events>& owner, const driver_factory& make) {
  const auto actor = actor_ref<transport_actor>::spawn(shared, peers);
  try {
    actor->driver_ = make(
        {shared->config, shared->self, shared->log, *actor, *actor, shared->single_host(), shared->where.local_rank});
  } catch (...) {
    actor->cancel_timer(actor->poll_timer_);
    throw;
  }
  driver& made = *actor->driver_;
  remote_memory* memory = made.as_remote_memory();
  opened_transport opened{{actor, with_users_estimates(made.describe(), shared->config), made.address(),
                           memory != nullptr, made.as_descriptor_link() != nullptr},
                          memory != nullptr ? memory->make_registrar(-1) : nullptr};
  actor->max_frame_ = opened.handle.traits.max_frame;
  actor->sends_at_once_ = opened.handle.traits.never_holds;
  actor->owner_ = owner;
  actor->ask_for_turn();
  return opened;
}

void transport_actor::handle(msg::shut_down /*order*/) {
  const status reason = exit_reason();
  driver_.reset();
  pumping_.clear();
  for (auto& [peer, link] : lanes_) link.waiting.fail(reason);
  lanes_.clear();
  for (const auto& [peer, endpoint] : attached_) tell(endpoint, msg::driver_closed{});
  attached_.clear();
  owner_ = {};
  exit(reason);
}

// Links

transport_actor::lane& transport_actor::lane_of(int peer) {
  return lanes_.try_emplace(peer, *driver_, max_frame_, peer, turns().view().row(peer).link_backlog);
}

void transport_actor::bind(lane& link, recipient<link_events> endpoint) {
  if (link.endpoint) return;
  link.endpoint = std::move(endpoint);
  if (link.fallback) tell(link.endpoint, msg::link_fell_back{*link.fallback});
  for (auto& each : std::exchange(link.early, {})) {
    if (each.fd)
      tell(link.endpoint, std::move(each));
    else
      tell(link.endpoint, msg::frame_arrived{each.frame});
  }
  if (!link.end.ok()) tell(link.endpoint, msg::link_closed{link.end});
}

void transport_actor::handle(msg::open_link order) {
  const status reach = order.is_inbound ? status{} : driver_->reach(*order.address);
  if (!reach.ok()) return tell(order.endpoint, msg::link_answer{reach});
  lane& link = lane_of(order.peer);
  if (link.end.ok()) driver_->as_link()->connect(order.peer, *order.address);
  ask_for_turn();
  tell(order.endpoint, msg::link_answer{});
  bind(link, std::move(order.endpoint));
}

void transport_actor::handle(msg::bind_link order) {
  if (lane* link = lanes_.find(order.peer)) bind(*link, std::move(order.endpoint));
}

void transport_actor::refuse(int peer, request_state& request) {
  const lane* link = lanes_.find(peer);
  finish(request, link != nullptr ? link->end : peers_->loss_of(peer));
}

void transport_actor::list(int peer, lane& link) {
  if (!std::exchange(link.is_listed, true)) pumping_.push_back(peer);
}

void transport_actor::handle(msg::send_stream order) {
  lane* to = open_lane(order.peer);
  if (to == nullptr) return;
  to->waiting.add(std::move(order.data));
  list(order.peer, *to);
}

void transport_actor::handle(msg::send_descriptor order) {
  if (lane* to = open_lane(order.peer)) to->waiting.send_descriptor(bytes_of(order.head), std::move(order.fd));
}

void transport_actor::handle(msg::expire_send order) {
  request_state* request = dispatcher::find(order.which);
  if (request != nullptr && request->waits_in >= wait_stage::queued_frame)
    lanes_.find(order.peer)->waiting.expire(*request, peers_->name_of(order.peer));
}

void transport_actor::handle(const msg::close_link& order) {
  lane* link = open_lane(order.peer);
  if (link == nullptr) return;
  link->end = order.reason;
  link->is_closing = true;
  list(order.peer, *link);
}

void transport_actor::abort(int peer, lane& link, const status& reason) {
  if (!link.end.ok() && !link.is_closing) return;
  link.end = reason;
  link.is_closing = false;
  link.waiting.fail(reason);
  driver_->as_link()->close(peer);
}

void transport_actor::handle(const msg::abort_link& order) {
  if (lane* link = lanes_.find(order.peer)) abort(order.peer, *link, order.reason);
}

void transport_actor::handle(msg::forget_peer order) {
  attached_.erase(order.peer);
  lane* link = lanes_.find(order.peer);
  if (link == nullptr) return;
  link->is_forgotten = true;
  link->endpoint = {};
  if (link->is_closing) return;
  abort(order.peer, *link, {errc::closed, "the endpoint of " + peers_->name_of(order.peer) + " is closed"});
  lanes_.erase(order.peer);
}

void transport_actor::handle(const msg::make_probe& order) {
  const bool can_ask = order.address->find(driver_->describe().name) != nullptr && driver_->reach(*order.address).ok();
  order.answer(can_ask ? driver_->make_probe(*order.address) : nullptr);
}

// Remote memory

void transport_actor::handle(const msg::attach_memory& order) {
  const status reach = order.is_linked ? status{} : driver_->reach(*order.address);
  if (!reach.ok()) return tell(order.endpoint, msg::memory_answer{reach});
  remote_memory& memory = *driver_->as_remote_memory();
  attached_.try_emplace(order.peer, order.endpoint);
  const status access = memory.attach(order.peer, *order.address);
  tell(order.endpoint, msg::memory_answer{{}, access, memory.make_registrar(order.peer)});
}

void transport_actor::handle(const msg::start_transfer& order) {
  if (order.writes)
    driver_->as_remote_memory()->put(order.work);
  else
    driver_->as_remote_memory()->get(order.work);
  ask_for_turn();
}

void transport_actor::handle(msg::give_up_transfer order) {
  driver_->as_remote_memory()->give_up(order.id);
  ask_for_turn();
}

void transport_actor::handle(msg::detach_memory order) {
  if (attached_.find(order.peer) == nullptr) return;
  driver_->as_remote_memory()->detach(order.peer);
  ask_for_turn();
}

// The loop's calls

std::size_t transport_actor::pump() {
  std::size_t count = 0;
  std::erase_if(pumping_, [&](int peer) {
    lane* to = lanes_.find(peer);
    if (to == nullptr) return true;
    count += to->waiting.pump();
    if (to->is_closing && to->waiting.flushed()) abort(peer, *to, to->end);
    const bool goes_on = to->is_listed = to->waiting.can_pump();
    if (to->is_forgotten && !to->is_closing) lanes_.erase(peer);
    return !goes_on;
  });
  return count;
}

pollable::turn_result transport_actor::take_turn() {
  if (!driver_) return {0, false};
  std::size_t events = 0;
  as_running([&] {
    events = driver_->poll();
    if (!pumping_.empty()) events += pump();
  });
  if (events != 0 || !lanes_.empty()) return {events, true};
  return {0, (max_frame_ != 0 && !may_rest_) || !arm()};
}

void transport_actor::on_ready(int fd, std::uint32_t events) {
  as_running([&] { driver_->on_ready(fd, events); });
  ask_for_turn();
}

void transport_actor::poll_at(time_point when) {
  if (poll_timer_ != 0 && poll_time_ <= when) return;
  cancel_timer(poll_timer_);
  poll_time_ = when;
  poll_timer_ = start_timer_at(when, [this] {
    poll_timer_ = 0;
    ask_for_turn();
  });
}

// The driver's events

int transport_actor::admit(worker_id id) {
  const int peer = peers_->admit(id);
  if (peer < 0) return -1;
  if (const lane* known = lanes_.find(peer)) return known->end.ok() ? peer : -1;
  lane_of(peer);
  tell(owner_, msg::peer_arrived{peer, this});
  return peer;
}

void transport_actor::on_frame(int peer, bytes_view frame) {
  lane* from = lanes_.find(peer);
  if (from != nullptr && from->endpoint) [[likely]]
    return tell(from->endpoint, msg::frame_arrived{frame});
  on_descriptor(peer, frame, {});
}

void transport_actor::on_descriptor(int peer, bytes_view frame, descriptor fd) {
  lane* from = lanes_.find(peer);
  if (from == nullptr || from->is_forgotten) return;
  msg::descriptor_arrived arrival{{frame.begin(), frame.end()}, std::move(fd)};
  if (from->endpoint)
    tell(from->endpoint, std::move(arrival));
  else
    from->early.push_back(std::move(arrival));
}

void transport_actor::on_drained(int peer) {
  lane* to = lanes_.find(peer);
  if (to == nullptr) return;
  to->waiting.on_drained();
  if (to->waiting.can_pump() || to->is_closing) list(peer, *to);
}

void transport_actor::on_closed(int peer, status reason) {
  lane* link = lanes_.find(peer);
  if (link == nullptr) return;
  if (link->end.ok()) link->end = peers_->describe_loss(peer, reason);
  link->is_closing = false;
  link->waiting.fail(link->end);
  // The driver may ask at once to admit the same worker again.
  peers_->retire(peer);
  if (link->is_forgotten) return lanes_.erase(peer);
  if (link->endpoint) tell(link->endpoint, msg::link_closed{link->end});
}

void transport_actor::on_fallback(int peer, const std::string& carrier, const status& reason) {
  lane* link = lanes_.find(peer);
  if (link == nullptr) return;
  link->fallback = {carrier, driver_->describe().name + ": " + reason.message()};
  if (link->endpoint) tell(link->endpoint, msg::link_fell_back{*link->fallback});
}

void transport_actor::on_transferred(std::uint64_t transfer, status outcome) {
  if (const auto* endpoint = attached_.find(static_cast<int>(static_cast<std::uint32_t>(transfer))))
    tell(*endpoint, msg::transfer_ended{transfer, std::move(outcome)});
}

}  // namespace comm::detail
