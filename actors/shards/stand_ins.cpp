#include "actors/shards/stand_ins.hpp"

#include "actors/caf/runs.hpp"

namespace comm::detail {
namespace {

template <class Actor, class... Args>
caf::strong_actor_ptr make_stand_in(const keyed_home& home, caf::actor_id id, Args&&... args) {
  caf::actor_system& system = home.env->system();
  caf::actor_config config;
  return caf::make_actor<Actor, caf::strong_actor_ptr>(id, system.node(), &system, config, std::forward<Args>(args)...);
}

}  // namespace

// Handles

keyed_handle::keyed_handle(caf::actor_config& config, std::string address, std::shared_ptr<keyed_home> home,
                           std::shared_ptr<const client_link> link)
    : stand_in{config, std::move(address)},
      throttle_{home->worker.directory->throttle()},
      home_{std::move(home)},
      link_{std::move(link)},
      shard_{shard_of(label())} {}

caf::strong_actor_ptr keyed_handle::make(std::string address, keyed_home& home,
                                         std::shared_ptr<const client_link> link) {
  if (address.empty() || address.size() > longest_label + 1) codec::damaged("has the handle of a key that cannot be");
  return make_stand_in<keyed_handle>(home, home.env->system().next_actor_id() | id_bit, std::move(address),
                                     home.shared_from_this(), std::move(link));
}

void keyed_handle::forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) {
  if (element->mid.is_response()) return;
  // CAF may send an exit under a lock.
  if (!element->mid.is_request() && compat::as_exit_message(*element) != nullptr)
    return tell_by_mail(home_->orders, msg::route_mail{this, std::move(element)});
  caf::abstract_actor* sender = element->sender ? element->sender->get() : nullptr;
  if (element->mid.is_request() && sender != nullptr && compat::is_blocking(*sender) && throttle().is_within_turn() &&
      compat::is_sending(*sender, waker))
    return bounce_mail(element->sender, element->mid, to_error({errc::would_deadlock, std::string{blocked_loop}}));
  if (throttle().is_active()) {
    compat::flush_bursts();
    const int owner = link_ ? -1 : home_->owners[shard_].load(std::memory_order_relaxed);
    throttle().admit({owner, gateway::mail_id}, *element, waker);
  }
  tell(home_->orders, msg::route_mail{this, std::move(element)});
}

void keyed_transit::begin(const keyed_handle& handle, const caf::mailbox_element& element) {
  handle_ = handle.ctrl();
  cost_ = handle.throttle().begin_transit(element);
}

keyed_transit::~keyed_transit() {
  if (handle_) keyed_handle::of(handle_).throttle().end_transit(cost_);
}

// Reply ports

caf::strong_actor_ptr reply_port::make(const keyed_home& home) {
  return make_stand_in<reply_port>(home, home.env->system().next_actor_id(), home.orders);
}

reply_port::~reply_port() {
  if (ticket_ != 0 && !is_answered_.load(std::memory_order_relaxed))
    tell_by_mail(orders_, msg::call_answered{ticket_, nullptr});
}

void reply_port::forward(caf::mailbox_element_ptr element, const compat::waker_context* /*waker*/) {
  if (!element->mid.is_response())
    return requester_ ? compat::deliver(*requester_->get(), std::move(element))
                      : bounce_mail(element->sender, element->mid, {});
  // Any other response is a marker for credit.
  if (element->mid.request_id() != request_id().request_id()) return;
  is_answered_.store(true, std::memory_order_relaxed);
  tell(orders_, msg::call_answered{ticket_, std::move(element)});
}

// Gateways

void gateway::open_both(const keyed_home& home) {
  for (const caf::actor_id id : {mail_id, control_id})
    home.worker.directory->exports().keep_for_good(*make_stand_in<gateway>(home, id, home.orders)->get());
}

void gateway::forward(caf::mailbox_element_ptr element, const compat::waker_context* /*waker*/) {
  if (element->mid.is_response() && id() == mail_id) tell(orders_, msg::credit_due{std::move(element)});
}

}  // namespace comm::detail
