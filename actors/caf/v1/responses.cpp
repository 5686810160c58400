#include "actors/caf/responses.hpp"

#include <comm/control.hpp>

namespace comm::detail::compat {

void response_timer::set(caf::actor_clock::time_point when) {
  cancel();
  cancel_ = [timer = self_.clock().schedule_message(
                 nullptr, caf::strong_actor_ptr{self_.ctrl()}, when, response_,
                 caf::make_message(caf::make_error(caf::sec::request_timeout)))]() mutable { timer.dispose(); };
}

caf::message take_current_content(caf::scheduled_actor& self) {
  return std::move(self.current_mailbox_element()->payload);
}

void retry_skipped_mail(caf::scheduled_actor& /*self*/) {}

// CAF 1 prefers a handler in each behavior, and this is for an actor that has none.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

void keep_mail_until_behavior(caf::scheduled_actor& self, std::function<void()> on_early_stop) {
  self.set_default_handler(caf::scheduled_actor::default_handler{
      [on_early_stop = std::move(on_early_stop)](caf::scheduled_actor* actor,
                                                 caf::message& mail) -> caf::skippable_result {
        if (mail.match_elements<stop_requested>()) {
          if (!actor->has_behavior()) on_early_stop();
          return caf::message{};
        }
        if (actor->has_behavior()) return caf::print_and_drop(actor, mail);
        return caf::skip;
      }});
}

}  // namespace comm::detail::compat
