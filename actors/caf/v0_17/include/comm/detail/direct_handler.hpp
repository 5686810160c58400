// Lets the loop call a handler again without CAF's matching, on CAF 0.17. See "Runs" in docs/architecture.md.
//
// Only CAF's templates know a handler's type, so the one that calls handlers without a result is specialised. It has
// the layout and the effects of CAF's own, so a program may also have sources that are compiled without it.
#pragma once

#include <caf/match_case.hpp>

#include <comm/detail/bursts.hpp>

namespace comm::detail::compat {

/// `call` passes `handler` the values that lie at these offsets from `values`.
struct direct_handler {
  void (*call)(void* handler, std::byte* values, const std::uint16_t* offsets) = nullptr;
  void* handler = nullptr;
};

/// Of the handlers that CAF has called on this thread, the one that has returned last.
extern constinit thread_local direct_handler last_handler;

template <class Parameters>
struct direct_call : std::false_type {};

template <class... Parameters>
requires(sizeof...(Parameters) == 1 || packable_message<std::decay_t<Parameters>...>) &&
    (std::is_same_v<typename caf::param_decay<Parameters>::type, std::decay_t<Parameters>> && ...)  //
    struct direct_call<caf::detail::type_list<Parameters...>> : std::true_type {
  template <class Handler>
  static void call(void* handler, std::byte* values, const std::uint16_t* offsets) {
    [&]<std::size_t... Place>(std::index_sequence<Place...>) {
      (*static_cast<Handler*>(handler))(*reinterpret_cast<std::decay_t<Parameters>*>(values + offsets[Place])...);
    }
    (std::index_sequence_for<Parameters...>{});
  }
};

template <class Handler>
using direct_call_for = direct_call<typename caf::detail::get_callable_trait<Handler>::arg_types>;

}  // namespace comm::detail::compat

namespace caf {

template <class Handler>
requires comm::detail::compat::direct_call_for<Handler>::value class lfinvoker<true, Handler> {
public:
  lfinvoker(Handler& handler) : handler_{handler} {}

  template <class... Values>
  unit_t operator()(Values&&... values) {
    handler_(std::forward<Values>(values)...);
    comm::detail::compat::last_handler = {comm::detail::compat::direct_call_for<Handler>::template call<Handler>,
                                          std::addressof(handler_)};
    return unit;
  }

private:
  Handler& handler_;
};

}  // namespace caf
