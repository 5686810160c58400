#include "actors/caf/mailbox.hpp"

#include <caf/detail/default_mailbox.hpp>

#include "actors/caf/private_member.hpp"

namespace comm::detail::compat {

const char* const actor_thread_name = "caf.thread";

struct normal_queue {
  friend auto pointer_to(normal_queue tag);
};
struct urgent_queue {
  friend auto pointer_to(urgent_queue tag);
};
struct inbox {
  friend auto pointer_to(inbox tag);
};
struct scheduled_stash {
  friend auto pointer_to(scheduled_stash tag);
};
struct blocking_stash {
  friend auto pointer_to(blocking_stash tag);
};
template struct private_member<normal_queue, &caf::detail::default_mailbox::normal_queue_>;
template struct private_member<urgent_queue, &caf::detail::default_mailbox::urgent_queue_>;
template struct private_member<inbox, &caf::detail::default_mailbox::inbox_>;
template struct private_member<scheduled_stash, &caf::scheduled_actor::stash_>;
template struct private_member<blocking_stash, &caf::blocking_actor::stash_>;

namespace {

/// Null for a mailbox of the application's own making.
caf::detail::default_mailbox* as_default(caf::abstract_mailbox& mailbox) {
  return dynamic_cast<caf::detail::default_mailbox*>(&mailbox);
}

/// Reads words that the actor's thread writes without a lock, and follows no pointer that it could change.
mailbox_state sample(caf::local_actor& actor, caf::abstract_mailbox& mailbox, bool has_skipped) {
  if (mailbox.closed()) return {};
  mailbox_state state{.is_idle = mailbox.blocked(), .skipped = has_skipped ? 1U : 0U};
  if (state.is_idle) return state;
  state.is_handling = !is_blocking(actor) || actor.current_mailbox_element() != nullptr;
  if (const auto* known = as_default(mailbox))
    state.queued = (known->*pointer_to(normal_queue{})).size() + (known->*pointer_to(urgent_queue{})).size() +
                   ((known->*pointer_to(inbox{})).empty() ? 0 : 1);
  return state;
}

}  // namespace

mailbox_state mailbox_of(caf::abstract_actor& actor) {
  if (auto* scheduled = dynamic_cast<caf::scheduled_actor*>(&actor))
    return sample(*scheduled, scheduled->mailbox(), !(scheduled->*pointer_to(scheduled_stash{})).empty());
  auto* blocking = dynamic_cast<caf::blocking_actor*>(&actor);
  if (blocking == nullptr) return {};
  return sample(*blocking, blocking->mailbox(), !(blocking->*pointer_to(blocking_stash{})).empty());
}

bool has_pressing_mail(caf::scheduled_actor& actor) {
  auto* known = as_default(actor.mailbox());
  if (known == nullptr) return true;
  if (known->size() != (known->*pointer_to(normal_queue{})).size()) return true;
  for (std::size_t left = pressing_mail_depth; const auto& mail : known->*pointer_to(normal_queue{})) {
    if (is_pressing(mail)) return true;
    if (--left == 0) break;
  }
  return false;
}

const caf::mailbox_element* only_mail_of(caf::scheduled_actor& actor) {
  return actor.mailbox().size() == 1 ? actor.mailbox().peek(caf::make_message_id()) : nullptr;
}

caf::mailbox_element_ptr handling_watch::add(caf::mailbox_element_ptr element, std::size_t cost) {
  while (!shared_.empty() && has_reported(shared_.front())) shared_.pop_front();
  shared_.emplace_back(element->payload, cost);
  return element;
}

bool handling_watch::has_reported(const shared_message& watched) {
  if (!watched.first.empty() && !watched.first.cdata().unique()) return false;
  listener_->on_handled(watched.second);
  return true;
}

}  // namespace comm::detail::compat
