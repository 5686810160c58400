#include "actors/caf/responses.hpp"

#include <comm/control.hpp>

#include "actors/caf/v0_17/inbox.hpp"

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

void keep_mail_until_behavior(caf::scheduled_actor& self, std::function<void()> on_early_stop) {
  self.set_default_handler([on_early_stop = std::move(on_early_stop)](
                               caf::scheduled_actor* actor, caf::message_view& mail) -> caf::result<caf::message> {
    if (mail.content().match_elements<stop_requested>()) {
      if (!actor->has_behavior()) on_early_stop();
      return caf::message{};
    }
    if (actor->has_behavior()) return caf::print_and_drop(actor, mail);
    return caf::skip();
  });
}

void retry_skipped_mail(caf::scheduled_actor& self) {
  urgent_queue(self).flush_cache();
  normal_queue(self).flush_cache();
}

}  // namespace comm::detail::compat
