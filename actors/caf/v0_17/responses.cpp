#include "actors/caf/responses.hpp"

#include <comm/control.hpp>

namespace comm::detail::compat {

// Only this kind of timer can be cancelled.
void response_timer::set(caf::actor_clock::time_point when) {
  cancel();
  self_.clock().set_request_timeout(when, &self_, response_);
  cancel_ = [this] { self_.clock().cancel_request_timeout(&self_, response_); };
}

caf::message take_current_content(caf::scheduled_actor& self) {
  return self.current_mailbox_element()->move_content_to_message();
}

void keep_mail_until_behavior(caf::scheduled_actor& self) {
  self.set_default_handler([](caf::scheduled_actor* actor, caf::message_view& mail) -> caf::result<caf::message> {
    if (mail.content().match_elements<stop_requested>()) return caf::message{};
    if (actor->has_behavior()) return caf::print_and_drop(actor, mail);
    return caf::skip();
  });
}

}  // namespace comm::detail::compat
