#include "actors/runtime/loop_actor.hpp"

namespace comm::detail {

loop_actor::loop_actor(caf::actor_config& config, runtime_ptr shared)
    : pinned_actor{config, shared->host->loop_context()},
      runtime_{std::move(shared)},
      loop_{*runtime_->turns},
      gate_{runtime_->config.direct ? std::uint8_t{0} : mail_only} {}

caf::behavior loop_actor::make_behavior() {
  return {[this](const envelope& mail) {
    COMM_ASSERT(loop_.is_current());
    // An empty one is the last that `exit` sends.
    if (!mail.content) return quit();
    in_mailbox_.fetch_sub(1, std::memory_order_relaxed);
    as_running([&] { open(*mail.content); });
  }};
}

void loop_actor::open(letter& message) noexcept {
  if (has_exited())
    message.bounce(exit_reason_);
  else
    message.deliver();
}

void loop_actor::queue(std::unique_ptr<letter> message) {
  if (!loop_.is_current() || in_mailbox_.load(std::memory_order_relaxed) != 0 ||
      (gate_ & (mail_only | exited)) == mail_only)
    queue_by_mail(std::move(message));
  else if ((gate_ & running) != 0)
    deferred_.push_back(std::move(message));
  else
    as_running([&] { open(*message); });
}

void loop_actor::queue_by_mail(std::unique_ptr<letter> message) {
  in_mailbox_.fetch_add(1, std::memory_order_relaxed);
  compat::deliver(*this, compat::make_element(nullptr, caf::make_message_id(), envelope{std::move(message)}));
}

void loop_actor::run_deferred() noexcept {
  // By index, because a handler may defer another message.
  for (std::size_t i = 0; i < deferred_.size(); ++i) open(*std::exchange(deferred_[i], {}));  // NOLINT(*-loop-convert)
  deferred_.clear();
}

// Timers

loop_actor::timer loop_actor::start_timer_at(time_point when, std::function<void()> action) {
  if (has_exited()) return 0;
  const timer number = ++last_timer_;
  const auto fire = [self = actor_ref{*this}, number] { tell(*self, msg::timeout{number}); };
  timers_.emplace_hint(timers_.end(), number, pending_timer{loop_.run_at(when, fire), std::move(action)});
  return number;
}

void loop_actor::cancel_timer(timer& pending) {
  if (pending == 0) return;
  if (auto entry = timers_.extract(std::exchange(pending, 0))) loop_.cancel(entry.mapped().id);
}

void loop_actor::handle(msg::timeout fired) {
  if (const auto due = timers_.extract(fired.timer)) due.mapped().action();
}

// The end

void loop_actor::exit(status reason) {
  if (has_exited()) return;
  exit_reason_ = std::move(reason);
  has_exit_reason_.store(!exit_reason_.ok(), std::memory_order_release);  // [reason]
  gate_ |= exited;
  // CAF lets an actor quit only in a turn of its own. The run queue holds it until then.
  compat::deliver(*this, compat::make_element(nullptr, caf::make_message_id(), envelope{}));
  for (auto& [number, each] : std::exchange(timers_, {})) loop_.cancel(each.id);
}

status loop_actor::exit_reason() const {
  if (has_exit_reason_.load(std::memory_order_acquire)) return exit_reason_;  // [reason]
  return {errc::closed, "the worker is closed"};
}

}  // namespace comm::detail
