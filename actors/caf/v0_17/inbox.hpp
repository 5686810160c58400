// The parts of a scheduled actor's mailbox.
#pragma once

#include <caf/scheduled_actor.hpp>

#include "actors/caf/private_member.hpp"

namespace comm::detail::compat {

using inbox_type = caf::scheduled_actor::mailbox_type::lifo_inbox_type;

struct scheduled_inbox {
  friend auto pointer_to(scheduled_inbox tag);
};
struct inbox_top {
  friend auto pointer_to(inbox_top tag);
};
template struct private_member<scheduled_inbox, &caf::scheduled_actor::mailbox_type::inbox_>;
template struct private_member<inbox_top, &inbox_type::stack_>;

/// The stack onto which any thread pushes mail, and from which the actor fetches it into its queues.
inline inbox_type& inbox_of(caf::scheduled_actor& actor) noexcept {
  return actor.mailbox().*pointer_to(scheduled_inbox{});
}

/// The mail that was pushed last. Null if all has been fetched, and the actor has a turn or is due for one.
inline const std::atomic<caf::mailbox_element*>& top_of_inbox(caf::scheduled_actor& actor) noexcept {
  return inbox_of(actor).*pointer_to(inbox_top{});
}

inline auto& normal_queue(caf::scheduled_actor& actor) noexcept {
  return std::get<caf::scheduled_actor::normal_queue_index>(actor.mailbox().queue().queues());
}

inline auto& urgent_queue(caf::scheduled_actor& actor) noexcept {
  return std::get<caf::scheduled_actor::urgent_queue_index>(actor.mailbox().queue().queues());
}

}  // namespace comm::detail::compat
