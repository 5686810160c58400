// Tasks on CAF 0.17: its handles for requests, and how it makes a behavior.
#pragma once

#include <caf/detail/behavior_impl.hpp>
#include <caf/response_handle.hpp>

#include <comm/detail/task_hooks.hpp>

namespace comm::detail {

template <class Self>
struct wait_maker<caf::response_handle<Self, caf::message, false>> {
  static reply_wait<caf::message> make(caf::response_handle<Self, caf::message, false> given) {
    return {given.self(), given.id()};
  }
};

template <class Self, class... Results>
struct wait_maker<caf::response_handle<Self, compat::type_list<Results...>, false>> {
  static reply_wait<Results...> make(caf::response_handle<Self, compat::type_list<Results...>, false> given) {
    return {given.self(), given.id()};
  }
};

}  // namespace comm::detail

namespace caf::detail {

template <comm::detail::task_function Function>
struct lift_behavior<Function, false> {
  using type = trivial_match_case<comm::detail::task_handler<Function>>;
};

template <class Function, class Signature>
struct dmfou<comm::detail::task_handler<Function, Signature>, true> : dmi<std::remove_pointer_t<Signature>> {};

}  // namespace caf::detail
