// Tasks on CAF 1: its handles for requests, and how it makes a behavior.
#pragma once

#include <caf/detail/behavior_impl.hpp>
#include <caf/event_based_response_handle.hpp>

#include <comm/detail/task_hooks.hpp>

namespace comm::detail {

template <class... Results>
struct wait_maker<caf::event_based_response_handle<Results...>> {
  static reply_wait<Results...> make(const caf::event_based_response_handle<Results...>& given) {
    // It is the handle's only member, and private.
    using state_type = caf::event_based_response_handle_state;
    static_assert(std::is_standard_layout_v<std::decay_t<decltype(given)>> && sizeof given == sizeof(state_type));
    const auto& state = reinterpret_cast<const state_type&>(given);
    if (!state.pending_timeout) return {state.self, state.mid};
    return {state.self, state.mid, {nullptr, [timer = state.pending_timeout](void*) mutable { timer.dispose(); }}};
  }
};

template <class... Results>
struct wait_maker<caf::event_based_delayed_response_handle<Results...>> {
  static reply_wait<Results...> make(const caf::event_based_delayed_response_handle<Results...>& given) {
    return make_wait(given.decorated);
  }
};

template <class Handler>
struct wrapped_handler : std::type_identity<Handler> {};
template <task_function Handler>
struct wrapped_handler<Handler> : std::type_identity<task_handler<Handler>> {};

}  // namespace comm::detail

namespace caf::detail {

template <class... Handlers, class Timeout>
requires(comm::detail::task_function<Handlers> || ...) class default_behavior_impl<std::tuple<Handlers...>, Timeout>
    : public default_behavior_impl<std::tuple<typename comm::detail::wrapped_handler<Handlers>::type...>, Timeout> {
  using wrapped = std::tuple<typename comm::detail::wrapped_handler<Handlers>::type...>;

public:
  default_behavior_impl(std::tuple<Handlers...>&& handlers, Timeout timeout)
      : default_behavior_impl<wrapped, Timeout>{wrapped{std::move(handlers)}, std::move(timeout)} {}
};

}  // namespace caf::detail
