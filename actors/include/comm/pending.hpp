#pragma once

#include <caf/expected.hpp>

#include <comm/detail/delivery.hpp>

namespace comm {

/// A question to another process that has not been put yet: an operation whose success gives a `T`.
/// End the chain with `then` in an event-based actor, and with `wait` or `result` anywhere else.
/// It owns its arguments, and has no effect if it is dropped.
template <class T>
class [[nodiscard]] pending {
public:
  /// For libcomm alone. `value` is called once `work` has succeeded.
  pending(operation<done> work, std::function<T()> value) : work_{std::move(work)}, value_{std::move(value)} {}

  /// Fails with `errc::timed_out` after `limit`.
  [[nodiscard]] pending&& timeout(any_duration limit) && {
    static_cast<void>(std::move(work_).timeout(limit));
    return std::move(*this);
  }

  /// `on_value(T)` or `on_failure` runs in `self`, as after `operation::then`. Call it only in `self`'s own handlers.
  template <class Self, class OnValue, class OnFailure>
  ticket then(Self* self, OnValue on_value, OnFailure on_failure) && {
    auto on_done = [value = std::move(value_), f = std::move(on_value)](done&) mutable {
      if constexpr (std::is_void_v<T>)
        f();
      else
        f(value());
    };
    return std::move(work_).then(self, std::move(on_done), std::move(on_failure));
  }
  /// As above; a failure ends the actor.
  template <class Self, class OnValue>
  ticket then(Self* self, OnValue on_value) && {
    return std::move(*this).then(self, std::move(on_value), detail::actor_delivery<done>::quit_on_failure(self));
  }

  /// Blocks, and throws `comm::error` if it fails. In an actor on the loop it throws `errc::would_deadlock`.
  T wait() && {
    std::move(work_).wait();
    return value_();
  }
  /// As `wait`, but gives a failure, which `comm::to_status` reads.
  caf::expected<T> result() && {
    const status outcome = std::move(work_).result().outcome;
    if (!outcome.ok()) return to_error(outcome);
    if constexpr (std::is_void_v<T>)
      return caf::expected<void>{};
    else
      return value_();
  }

private:
  operation<done> work_;
  std::function<T()> value_;
};

}  // namespace comm
