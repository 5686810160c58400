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

auto timeout_sender(caf::atom_value type, std::uint64_t id) {
  return [type, id](caf::abstract_actor& self) {
    deliver(self, make_element(self.ctrl(), caf::make_message_id(), caf::timeout_msg{type, id}));
  };
}

}  // namespace

loop_clock::time_point loop_clock::now() const noexcept {
  return last_reading = loop_.now();
}

void loop_clock::set(time_point when, caf::abstract_actor* self, key name,
                     std::function<void(caf::abstract_actor&)> fire) {
  on_loop([this, when, name, actor = caf::strong_actor_ptr{self->ctrl()}, fire = std::move(fire)] {
    auto old = std::exchange(timeouts_[name], loop_.run_at(when, [this, name, actor, fire] {
      timeouts_.erase(name);
      fire(*actor->get());
    }));
    loop_.cancel(old);
  });
}

void loop_clock::cancel(key name) {
  on_loop([this, name] {
    if (auto entry = timeouts_.extract(name)) loop_.cancel(entry.mapped());
  });
}

void loop_clock::set_ordinary_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) {
  // Streams work their times out in another way.
  if (type == caf::atom("receive")) when = saturated(when);
  set(when, self, {self->id(), purpose::ordinary, static_cast<std::uint64_t>(type), 0}, timeout_sender(type, id));
}

void loop_clock::set_multi_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) {
  set(when, self, {self->id(), purpose::multi, static_cast<std::uint64_t>(type), id}, timeout_sender(type, id));
}

void loop_clock::set_request_timeout(time_point when, caf::abstract_actor* self, caf::message_id id) {
  when = saturated(when);
  if (is_blocking(*self) && loop_.is_current() && loop_.has_real_time()) standby_.set_request_timeout(when, *self, id);
  set(when, self, {self->id(), purpose::request, id.request_id().integer_value(), 0},
      [this, id](caf::abstract_actor& actor) {
        if (on_request_timeout) on_request_timeout(actor.id(), id);
        deliver(actor, make_element(actor.ctrl(), id, caf::make_error(caf::sec::request_timeout)));
      });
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
      loop_.cancel(timeouts_.extract(first).mapped());
    }
  });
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
