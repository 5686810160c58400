// What lets one source compile on CAF 0.17 and on CAF 1; docs/caf-versions.md shows each. Beside what is below, that is
// `comm::mail`, `fields`, `handles`, `state_of`, `on_error` and `on_exit_message`, which differ by version.
// A call that takes `self` belongs in that actor's own handlers.
#pragma once

#include <caf/actor_cast.hpp>

#include <comm/detail/caf_version.hpp>
#include <comm/detail/continuation.hpp>

/// Lets a type be sent between the actors of one process without an `inspect`. It still needs a type id.
#define COMM_LOCAL_TYPE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)

namespace comm::detail {

/// libcomm's own message types have numbers below this.
inline constexpr int own_message_count = 64;

template <int Number>
struct own_message {};

/// Null for a null handle, which CAF's own cast does not allow.
template <class Self>
caf::abstract_actor* actor_behind(const Self& self) {
  if constexpr (std::is_convertible_v<Self, caf::abstract_actor*>)
    return self;
  else if (auto* block = caf::actor_cast<caf::actor_control_block*>(self))
    return block->get();
  else
    return nullptr;
}

}  // namespace comm::detail

/// For libcomm's own message types, not for applications': see actors/caf/own_messages.hpp.
#define COMM_DETAIL_MESSAGE(number, message_type)      \
  template <>                                          \
  struct comm::detail::own_message<number> {           \
    static_assert((number) < own_message_count);       \
    using type = message_type;                         \
    static constexpr const char* name = #message_type; \
  };                                                   \
  COMM_DETAIL_TYPE_ID(number, message_type)
/// The specialisations are partial, so that an application may declare a type such as `comm::team` too.
#define COMM_DETAIL_LOCAL_MESSAGE(number, type)              \
  namespace caf {                                            \
  template <std::same_as<type> T>                            \
  struct allowed_unsafe_message_type<T> : std::true_type {}; \
  }                                                          \
  COMM_DETAIL_MESSAGE(number, type)

COMM_DETAIL_MESSAGE(0, comm::errc)
COMM_DETAIL_MESSAGE(1, comm::buffer)
COMM_DETAIL_MESSAGE(2, comm::region)
COMM_DETAIL_LOCAL_MESSAGE(3, comm::sent)
COMM_DETAIL_LOCAL_MESSAGE(4, comm::received)
COMM_DETAIL_LOCAL_MESSAGE(5, comm::probed)
COMM_DETAIL_LOCAL_MESSAGE(6, comm::done)
COMM_DETAIL_LOCAL_MESSAGE(7, comm::failed)
COMM_DETAIL_LOCAL_MESSAGE(8, comm::room)
COMM_DETAIL_LOCAL_MESSAGE(10, comm::detail::resumption)

namespace comm {
namespace detail::compat {

template <class Function, class... Args>
auto spawn_in(context* place, Function function, Args&&... args) {
  caf::actor_config config{place};
  return place->system().spawn_functor(std::true_type{}, config, function, std::forward<Args>(args)...);
}

}  // namespace detail::compat

/// `comm::mail` for a `caf::scoped_actor`.
template <class... Values>
auto mail(const caf::scoped_actor& self, Values&&... values) {
  return mail(self.ptr(), std::forward<Values>(values)...);
}

/// The type of `comm::cancellable`.
struct cancellable_t {};
/// As the last argument of `comm::monitor`, it asks for a ticket.
inline constexpr cancellable_t cancellable;

/// Names a monitor. Dropping it leaves the monitor in place. An empty one names none.
class monitor_ticket {
public:
  monitor_ticket() noexcept = default;
  /// For libcomm alone.
  monitor_ticket(caf::scheduled_actor& self, detail::reply_address callback, ticket wait = {}) noexcept
      : self_{&self}, callback_{callback}, wait_{wait} {}

  /// The callback is destroyed and never runs, unless it has already. Call it only in the monitoring actor's handlers.
  void cancel() const {
    if (self_ != nullptr) detail::remove_continuation(*self_, callback_);
    wait_.cancel();
  }

private:
  caf::scheduled_actor* self_ = nullptr;
  detail::reply_address callback_;
  ticket wait_;
};

/// Calls `on_down(const caf::error&)` in `self` when `other` has ended. A null handle has. As in CAF, a monitor
/// does not keep `other` alive.
template <class Self, class Handle, class OnDown>
[[nodiscard]] monitor_ticket monitor(Self* self, const Handle& other, OnDown on_down, cancellable_t /*with_ticket*/) {
  auto next = [f = std::move(on_down)](detail::wait_outcome& end) mutable {
    detail::run_callback([&] { return f(std::as_const(std::get<caf::error>(end))); });
  };
  return {*self, detail::add_monitor(*self, detail::actor_behind(other), detail::make_continuation(std::move(next)))};
}

/// The same for a monitor that is never cancelled.
template <class Self, class Handle, class OnDown>
void monitor(Self* self, const Handle& other, OnDown on_down) {
  static_cast<void>(monitor(self, other, std::move(on_down), cancellable));
}

/// So that `reason == comm::errc::peer_lost` can be asked of a `caf::error`.
caf::error make_error(errc code);

}  // namespace comm
