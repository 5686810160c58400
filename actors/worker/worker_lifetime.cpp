// How a worker supervises its transports and endpoints, and how it ends.
#include "actors/worker/worker_actor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// A rank whose root has ended looks after this long whether it is idle, and then ever less often.
constexpr duration first_idle_check = 250ms;
constexpr duration rarest_idle_check = 4s;

}  // namespace

// Transports

transport_list worker_actor::transports() const {
  const std::lock_guard lock{transports_mutex_};
  return transports_;
}

address_ptr worker_actor::address() const {
  const std::lock_guard lock{transports_mutex_};
  return address_;
}

void worker_actor::handle(msg::add_transport order) {
  auto& [added, registrar] = order.opened;
  if (!closed_.ok()) return tell(*added.actor, msg::shut_down{});
  if (registrar) regions_.add_driver(driver_tag(added.traits.name), std::move(registrar));
  auto longer = std::make_shared<std::vector<transport_handle>>(*transports_);
  auto wider = std::make_shared<worker_address>(*address_);
  if (order.is_initial) wider->parts.push_back(added.address_part());
  longer->push_back(std::move(added));
  const std::lock_guard lock{transports_mutex_};
  transports_ = std::move(longer);
  address_ = std::move(wider);
}

void worker_actor::handle(msg::peer_arrived news) {
  if (endpoints_.find(news.peer) == nullptr && !add_endpoint(news.peer).ok())
    return tell(*news.link, msg::forget_peer{news.peer});
  route(news.peer, news);
}

// Endpoints

status worker_actor::add_endpoint(int peer) {
  if (status loss = peers().loss_of(peer); !loss.ok()) return loss;
  if (!closed_.ok()) return closed_;
  const auto made = actor_ref<endpoint_actor>::spawn(
      shared_env(), endpoint_setup{peer, for_endpoints(), transports_, address_, directory_});
  endpoints_.try_emplace(peer, child{made});
  // In a later turn, so that no handshake begins while the application is not turning the loop.
  tell_by_mail(*made, msg::find_route{peer});
  if (has_finished_) tell(*made, msg::announce_finished{});
  return {};
}

void worker_actor::handle(msg::describe_route order) {
  if (const auto last = last_routes_.find(order.peer); last != last_routes_.end()) *order.answer = last->second;
  const int peer = order.peer;
  route(peer, std::move(order));
}

void worker_actor::handle(msg::subscribe order) {
  if (!closed_.ok()) return;
  for (const auto& loss : losses_) tell(order.subscriber, loss);
  subscribers_[order.subject] = std::move(order.subscriber);
}

void worker_actor::handle(const msg::peer_lost& news) {
  endpoints_.find(news.peer)->is_down = true;
  const bool is_member = peers().is_member(news.peer);
  if (is_member) {
    losses_.push_back(news);
    if (finished_ranks_ != 0) ++finished_ranks_;
  }
  for (const auto& [subject, subscriber] : subscribers_) tell(subscriber, news);
  matcher_.on_peer_lost(news.peer, news.reason, is_member);
  regions_.on_peer_lost(news.peer);
}

void worker_actor::handle(msg::endpoint_exited news) {
  endpoints_.erase(news.peer);
  if (peers().is_member(news.peer)) last_routes_[news.peer] = std::move(news.last_route);
  peers().forget(news.peer);
  exit_if_childless();
}

// A rank that has finished

void worker_actor::handle(msg::finish_when_idle /*order*/) {
  check_idle(first_idle_check);
}

void worker_actor::check_idle(duration delay) {
  start_timer(delay, [this, delay] {
    if (compat::running_actors(env().system()) != 0 || turns().has_ready_actors() || completions_.has_callers())
      return check_idle(std::min(2 * delay, rarest_idle_check));
    has_finished_ = true;
    matcher_.stop_receiving();
    tell_all(msg::announce_finished{});
  });
}

// The end

void worker_actor::handle(const msg::close_worker& order) {
  if (!regions_.withdraw_all()) return begin_closing(order.reason);
  // A peer may be writing before its link has been accepted.
  list_accessors([this, reason = order.reason](const std::vector<int>&) { begin_closing(reason); });
}

void worker_actor::begin_closing(const status& reason) {
  if (!closed_.ok()) return;
  closed_ = reason;
  subscribers_.clear();
  matcher_.close(closed_);
  for (const std::uint64_t serial : completions_.pending().all())
    if (request_state* request = completions_.pending().find(serial); request != nullptr && request->kind == op::task)
      request->extra->work->interrupt(errc::closed);
  tell_all(msg::drop_all{closed_});
  exit_if_childless();
}

void worker_actor::handle(const msg::force_close& order) {
  begin_closing(order.reason);
  for (const auto& [peer, each] : endpoints_)
    if (!env().is_simulated())
      log().error(name_of(peer) + " is stuck in a transfer, and may still write memory that was lent to it");
  if (regions_.is_being_written()) log().error("a peer is stuck in a put, and may still write the region's memory");
  regions_.close(closed_);
  shut_down_transports();
  exit_if_childless();
}

void worker_actor::shut_down_transports() {
  for (const auto& each : *transports_) tell(*each.actor, msg::shut_down{});
}

void worker_actor::exit_if_childless() {
  if (closed_.ok() || !endpoints_.empty() || has_exited()) return;
  if (regions_.is_being_written()) return run_after(writer_check_interval, [this] { exit_if_childless(); });
  shut_down_transports();
  regions_.close(closed_);
  directory_->close(closed_);
  posters_.clear();
  {
    const std::lock_guard lock{transports_mutex_};
    transports_ = std::make_shared<std::vector<transport_handle>>();
  }
  exit(closed_);
}

}  // namespace comm::detail
