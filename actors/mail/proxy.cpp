#include "actors/mail/proxy.hpp"

#include <comm/actors.hpp>

#include "actors/node/endpoint_actor.hpp"

namespace comm::detail {
namespace {

bool is_exit_by_link(const caf::mailbox_element& element) {
  if (!element.sender || !compat::has_ended(*element.sender->get())) return false;
  const auto* exit = compat::as_exit_message(element);
  return exit != nullptr && exit->source == element.sender;
}

}  // namespace

[[gnu::noinline]] void bounce(const caf::strong_actor_ptr& sender, caf::message_id id, const caf::error& reason) {
  if (!sender || !id.is_request()) return;
  const bool names_a_peer = reason && to_status(reason).code() != errc::aborted;
  caf::error answer = names_a_peer ? reason : caf::make_error(caf::sec::request_receiver_down);
  compat::deliver(*sender->get(), compat::make_element(nullptr, id.response_id(), std::move(answer)));
}

[[gnu::flatten]] void proxy::forward(caf::mailbox_element_ptr element) {
  if (compat::has_ended(*this)) {
    if (element->mid.is_request()) detail::bounce(element->sender, element->mid, fail_state());
  } else if (!element->sender && compat::as_exit_message(*element) != nullptr) {
    // Linking to an actor that has ended sends this under both actors' locks.
    tell_by_mail<&endpoint_actor::send_mail>(*endpoint_, id(), std::move(element));
  } else if (!is_exit_by_link(*element)) {
    tell<&endpoint_actor::send_mail>(*endpoint_, id(), std::move(element));
  }
}

void proxy::on_link(link_change change, caf::abstract_actor& local) {
  if (compat::is_proxy(local) || compat::has_ended(*this)) return;
  tell_by_mail<&endpoint_actor::send_link>(*endpoint_,
                                           change == link_change::made ? frame_kind::link : frame_kind::unlink, id(),
                                           caf::strong_actor_ptr{local.ctrl()});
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

void ask_for_room(caf::abstract_actor* asker, const caf::actor& receiver) {
  auto* target = actor_behind(receiver);
  const bool is_alive = target != nullptr && !compat::has_ended(*target);
  if (is_alive && compat::is_proxy(*target))
    return tell<&endpoint_actor::ask_for_room>(static_cast<proxy*>(target)->endpoint(), receiver,
                                               caf::strong_actor_ptr{asker->ctrl()});
  // CAF's local mailboxes have no limit to wait for.
  const room answer{receiver, is_alive ? settings{}.mail_budget : 0};
  compat::deliver(*asker, compat::make_element(nullptr, caf::make_message_id(), answer));
}

}  // namespace comm::detail
