#include "actors/caf/v0_17/loop_clock.hpp"

#include <caf/group.hpp>

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {
namespace {

/// What this thread was last told by `now`.
constinit thread_local time_point last_reading{};

/// CAF has just added a timeout, which is never negative, to its reading of the clock. So a sum that lies before that
/// reading has overflowed: `seconds::max()` gives one second less.
time_point saturated(time_point sum) noexcept {
  return sum < last_reading ? time_point::max() : sum;
}

}  // namespace

loop_clock::time_point loop_clock::now() const noexcept {
  return last_reading = loop_.now();
}

void loop_clock::set(time_point when, key name, timeout what) {
  on_loop([this, when, name, what = std::move(what)]() mutable {
    const timeout_map::iterator at = timeouts_.try_emplace(name).first;
    what.timer = loop_.run_at(when, [this, at] { fire(at); });
    std::swap(at->second, what);
    loop_.cancel(what.timer);
  });
}

void loop_clock::fire(timeout_map::iterator due) {
  const auto entry = timeouts_.extract(due);
  const auto& [timer, handle, response, message] = entry.mapped();
  caf::abstract_actor& actor = *handle->get();
  if (std::get<purpose>(entry.key()) != purpose::request)
    return deliver(actor, make_element(handle, caf::make_message_id(), caf::timeout_msg{message}));
  if (on_request_timeout) on_request_timeout(actor.id(), response);
  deliver(actor, make_element(handle, response, caf::make_error(caf::sec::request_timeout)));
}

void loop_clock::cancel(key name) {
  on_loop([this, name] {
    if (auto entry = timeouts_.extract(name)) loop_.cancel(entry.mapped().timer);
  });
}

void loop_clock::set_ordinary_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) {
  // Streams work their times out in another way.
  if (type == caf::atom("receive")) when = saturated(when);
  set(when, {self->id(), purpose::ordinary, static_cast<std::uint64_t>(type), 0}, {{}, self->ctrl(), {}, {type, id}});
}

void loop_clock::set_multi_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) {
  set(when, {self->id(), purpose::multi, static_cast<std::uint64_t>(type), id}, {{}, self->ctrl(), {}, {type, id}});
}

void loop_clock::set_request_timeout(time_point when, caf::abstract_actor* self, caf::message_id id) {
  when = saturated(when);
  if (is_blocking(*self) && loop_.is_current() && loop_.has_real_time()) standby_.set_request_timeout(when, *self, id);
  set(when, {self->id(), purpose::request, id.request_id().integer_value(), 0}, {{}, self->ctrl(), id, {}});
}

void loop_clock::cancel_ordinary_timeout(caf::abstract_actor* self, caf::atom_value type) {
  cancel({self->id(), purpose::ordinary, static_cast<std::uint64_t>(type), 0});
}

void loop_clock::cancel_request_timeout(caf::abstract_actor* self, caf::message_id id) {
  cancel({self->id(), purpose::request, id.request_id().integer_value(), 0});
}

void loop_clock::cancel_timeouts(caf::abstract_actor* self) {
  on_loop([this, actor = self->id()] {
    for (;;) {
      const auto first = timeouts_.lower_bound({actor, purpose::ordinary, 0, 0});
      if (first == timeouts_.end() || std::get<0>(first->first) != actor) return;
      loop_.cancel(timeouts_.extract(first).mapped().timer);
    }
  });
}

void loop_clock::cancel_all() {
  standby_.stop();
  // The loop has dropped its timers as it closed. An actor that ends here may cancel its own.
  const timeout_map dropped = std::exchange(timeouts_, {});
}

void loop_clock::schedule_message(time_point when, caf::strong_actor_ptr receiver, caf::mailbox_element_ptr content) {
  on_loop([this, when, receiver, mail = std::make_shared<caf::mailbox_element_ptr>(std::move(content))] {
    loop_.run_at(unwrapped(when), [receiver, mail] { deliver(*receiver->get(), std::move(*mail)); });
  });
}

void loop_clock::schedule_message(time_point when, caf::group target, caf::strong_actor_ptr sender,
                                  caf::message content) {
  on_loop([=, this] {
    loop_.run_at(unwrapped(when), [=] { target.get()->enqueue(sender, caf::make_message_id(), content, nullptr); });
  });
}

}  // namespace comm::detail::compat
