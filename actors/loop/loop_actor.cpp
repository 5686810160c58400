#include "actors/loop/loop_actor.hpp"

namespace comm::detail {

loop_actor::loop_actor(caf::actor_config& config, loop_home home)
    : pinned_actor{config, home.host->loop_context()}, home_{std::move(home)} {}

caf::behavior loop_actor::make_behavior() {
  return {[this](const call_message& message) {
    COMM_ASSERT(home().is_current());
    in_mailbox_.fetch_sub(1, std::memory_order_relaxed);
    as_running([&] {
      message.call->run();
      return true;
    });
  }};
}

void loop_actor::queue(std::shared_ptr<queued_call> call) {
  if (can_skip_mailbox())
    deferred_.push_back(std::move(call));
  else
    queue_by_mail(std::move(call));
}

void loop_actor::queue_by_mail(std::shared_ptr<queued_call> call) {
  in_mailbox_.fetch_add(1, std::memory_order_relaxed);
  compat::deliver(*this, compat::make_element(nullptr, caf::make_message_id(), call_message{std::move(call)}));
}

void loop_actor::run_deferred() noexcept {
  // By index, because a call may defer another.
  for (std::size_t i = 0; i < deferred_.size(); ++i) std::exchange(deferred_[i], {})->run();  // NOLINT(*-loop-convert)
  deferred_.clear();
}

timer_id loop_actor::perform_after(duration delay, std::function<void()> action) {
  return home().run_at(after(home().now(), delay), [self = actor_ref{*this}, action = std::move(action)] {
    tell<&loop_actor::perform>(*self, action);
  });
}

}  // namespace comm::detail
