#pragma once

#include <caf/actor_clock.hpp>

#include "actors/caf/v0_17/standby_clock.hpp"

namespace comm::detail::compat {

/// CAF's clock as timers of the loop, with no thread. Any thread may call it.
class loop_clock final : public caf::actor_clock {
public:
  explicit loop_clock(clock_host& timers) : loop_{timers} {}

  [[nodiscard]] time_point now() const noexcept override;
  void set_ordinary_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) override;
  void set_multi_timeout(time_point when, caf::abstract_actor* self, caf::atom_value type, uint64_t id) override;
  void set_request_timeout(time_point when, caf::abstract_actor* self, caf::message_id id) override;
  void cancel_ordinary_timeout(caf::abstract_actor* self, caf::atom_value type) override;
  void cancel_request_timeout(caf::abstract_actor* self, caf::message_id id) override;
  void cancel_timeouts(caf::abstract_actor* self) override;
  void schedule_message(time_point when, caf::strong_actor_ptr receiver, caf::mailbox_element_ptr content) override;
  void schedule_message(time_point when, caf::group target, caf::strong_actor_ptr sender,
                        caf::message content) override;
  void cancel_all() override;

  own_system::timeout_listener on_request_timeout;

private:
  enum class purpose : std::uint8_t { ordinary, multi, request };
  using key = std::tuple<caf::actor_id, purpose, std::uint64_t, std::uint64_t>;

  struct timeout {
    timer_id timer;
    caf::strong_actor_ptr actor;
    /// For a request: the id of its response.
    caf::message_id response;
    /// For any other: what the actor is sent.
    caf::timeout_msg message;
  };
  using timeout_map = block_map<key, timeout>;

  template <class Action>
  void on_loop(Action action) {
    if (loop_.is_current())
      action();
    else
      loop_.post(std::move(action));
  }
  void set(time_point when, key name, timeout what);
  void fire(timeout_map::iterator due);
  void cancel(key name);

  clock_host& loop_;
  timeout_map timeouts_;
  standby_clock standby_;
};

}  // namespace comm::detail::compat
