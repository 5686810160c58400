// Handlers that take many waiting messages at once. See docs/actors.md.
#pragma once

#include <span>
#include <vector>

#include <comm/compat.hpp>

namespace comm {

/// A handler for messages whose only value is a `T`, to be listed in a behavior. `handler(std::span<T>)` gets the
/// message whose turn it is, and those of that type that wait right behind it, from whichever senders. It never waits
/// for more. A request comes alone, and so does all mail on CAF 1 and for an actor that does not run on the loop.
template <class T, std::invocable<std::span<T>> Handler>
auto batch(Handler handler) {
  static_assert(!std::is_same_v<T, bool>, "comm: a batch cannot be of bool; use a number or a struct");
  return
      [handler = std::move(handler)](T& first) mutable -> void { detail::compat::with_waiting_values(first, handler); };
}

}  // namespace comm
