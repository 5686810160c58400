#include "actors/mail/proxy.hpp"

#include <comm/actors.hpp>

#include "actors/caf/mailbox.hpp"
#include "actors/caf/runs.hpp"

namespace comm::detail {
namespace {

/// The exit that a link sends has no sender if its actor has ended by losing its last handle.
bool is_by_link(const caf::exit_msg& exit, const caf::strong_actor_ptr& sender) {
  if (sender) return exit.source == sender && compat::has_ended(*sender->get());
  const auto* source = caf::actor_cast<caf::actor_control_block*>(exit.source);
  return source != nullptr && source->strong_refs.load() == 0;
}

/// For mail without a sender. Unlike the exit of a link, that of `anon_send_exit` names its receiver.
bool is_under_locks(const caf::mailbox_element& mail, const caf::abstract_actor& receiver) {
  const caf::exit_msg* exit = compat::as_exit_message(mail);
  return exit != nullptr && caf::actor_cast<caf::actor_control_block*>(exit->source) != compat::control_of(receiver);
}

}  // namespace

[[gnu::noinline]] void bounce_mail(const caf::strong_actor_ptr& sender, caf::message_id id, const caf::error& reason) {
  if (!sender || !id.is_request()) return;
  const bool names_a_peer = reason && to_status(reason).code() != errc::aborted;
  caf::error answer = names_a_peer ? reason : caf::make_error(caf::sec::request_receiver_down);
  compat::deliver(*sender->get(), compat::make_element(nullptr, id.response_id(), std::move(answer)));
}

void send_room(const caf::actor& receiver, const caf::strong_actor_ptr& asker, std::size_t amount) {
  compat::deliver(*asker->get(), compat::make_element(nullptr, caf::make_message_id(), room{receiver, amount}));
}

void mail_in_transit::begin(proxy& to, const caf::mailbox_element& element) {
  proxy_ = to.ctrl();
  cost_ = to.throttle().begin_transit(element);
}

void mail_in_transit::begin(proxy& to, std::size_t size) {
  proxy_ = to.ctrl();
  cost_ = to.throttle().begin_transit(mail_cost(size));
}

mail_in_transit::~mail_in_transit() {
  if (proxy_) proxy::behind(proxy_).throttle().end_transit(cost_);
}

void msg::send_mail::bounce(const status& reason) const {
  if (compat::as_exit_message(*element) == nullptr) to->throttle().count_dropped(compat::count_of(*element));
  bounce_mail(element->sender, element->mid, to_error(reason));
}

void msg::send_packed::own(packed_in_transit& transit) {
  transit.content.reserve(front.size() + rest.size());
  for (const bytes_view part : {front, rest}) transit.content.insert(transit.content.end(), part.begin(), part.end());
  transit.handles.assign(handles.begin(), handles.end());
  transit.sender = sender;
  transit.begin(*to, transit.content.size());
  front = transit.content;
  rest = {};
  handles = transit.handles;
}

void msg::send_packed::bounce(const status& /*reason*/) const {
  to->throttle().count_dropped(1);
}

void proxy::drop(const caf::mailbox_element& element) {
  if (port_ && compat::as_exit_message(element) == nullptr) throttle_->count_dropped(compat::count_of(element));
  if (element.mid.is_request()) bounce_mail(element.sender, element.mid, fail_state());
}

bool proxy::admit(const caf::mailbox_element& element, const compat::waker_context* waker) {
  caf::abstract_actor* sender = element.sender ? element.sender->get() : nullptr;
  if (element.mid.is_request() && sender != nullptr && compat::is_blocking(*sender) && throttle_->is_within_turn() &&
      compat::is_sending(*sender, waker)) {
    bounce_mail(element.sender, element.mid, to_error({errc::would_deadlock, std::string{blocked_loop}}));
    return false;
  }
  if (!throttle_->is_active()) return true;
  // The sender may be about to wait, perhaps for what its other mail causes.
  if (sender != nullptr) compat::flush_bursts();
  throttle_->admit({peer_, id()}, element, waker);
  return true;
}

[[gnu::flatten]] void proxy::forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) {
  if (compat::has_ended(*this)) return drop(*element);
  if (element->sender || !is_under_locks(*element, *this)) compat::flush_burst_to(*this);
  const bool is_plain = !throttle_->is_active() && !(element->sender && compat::is_blocking(*element->sender->get()));
  if (!is_plain && !admit(*element, waker)) return;
  const bool may_be_exit = !element->sender || compat::has_ended(*element->sender->get());
  const caf::exit_msg* exit = may_be_exit ? compat::as_exit_message(*element) : nullptr;
  if (exit != nullptr && is_by_link(*exit, element->sender) && forget_link(exit->source)) return;
  // Linking to an actor that has ended sends this under both actors' locks.
  if (exit != nullptr && !element->sender) return tell_by_mail(port_, msg::send_mail{peer_, this, std::move(element)});
  tell(port_, msg::send_mail{peer_, this, std::move(element)});
}

void proxy::on_link(link_change change, caf::abstract_actor& local) {
  if (compat::is_proxy(local) || compat::has_ended(*this)) return;
  const frame_kind kind = change == link_change::made ? frame_kind::link : frame_kind::unlink;
  // An actor that is destroyed without a handle removes its links, and must not get a handle again for that.
  const auto alive = caf::weak_actor_ptr{local.ctrl()}.lock();
  if (alive) tell_by_mail(port_, msg::send_link{peer_, kind, ctrl(), alive});
}

bool proxy::add_backlink(caf::abstract_actor* other) {
  const bool added = proxy_base::add_backlink(other);
  if (added) on_link(link_change::made, *other);
  return added;
}

bool proxy::remove_backlink(caf::abstract_actor* other) {
  const bool removed = proxy_base::remove_backlink(other);
  if (removed) on_link(link_change::removed, *other);
  return removed;
}

void proxy::ask_for_room(caf::strong_actor_ptr asker) {
  compat::flush_burst_to(*this);
  tell(port_, msg::ask_room{peer_, caf::actor_cast<caf::actor>(ctrl()), std::move(asker)});
}

void ask_for_room(caf::abstract_actor* asker, const caf::actor& receiver) {
  auto* target = actor_behind(receiver);
  const bool is_alive = target != nullptr && !compat::has_ended(*target);
  if (is_alive && compat::is_proxy(*target)) return static_cast<proxy*>(target)->ask_for_room(asker->ctrl());
  // CAF's local mailboxes have no limit to wait for.
  send_room(receiver, asker->ctrl(), is_alive ? settings{}.mail_budget : 0);
}

}  // namespace comm::detail
