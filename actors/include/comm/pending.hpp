#pragma once

#include <caf/expected.hpp>

#include <comm/detail/delivery.hpp>

namespace comm {

/// A question to another process that has not been put yet; its answer is a `T` or a `caf::error`, which
/// `comm::to_status` reads. End the chain with `then` in an event-based actor, and with `wait` anywhere else.
template <class T>
class [[nodiscard]] pending {
public:
  /// `value` is called once `work` has succeeded.
  pending(operation<done> work, std::function<T()> value) : work_{std::move(work)}, value_{std::move(value)} {}

  /// Fails with `errc::timed_out` after `limit`.
  [[nodiscard]] pending&& timeout(duration limit) && {
    static_cast<void>(std::move(work_).timeout(limit));
    return std::move(*this);
  }

  /// `on_value(T)` or `on_error(caf::error&)` runs in `self`.
  template <class Self, class OnValue, class OnError>
  ticket then(Self* self, OnValue on_value, OnError on_error) && {
    auto on_done = [value = std::move(value_), f = std::move(on_value)](done&) mutable {
      if constexpr (std::is_void_v<T>)
        f();
      else
        f(value());
    };
    return std::move(work_).then(self, std::move(on_done),
                                 [f = std::move(on_error)](failed& failure) mutable { f(failure.reason); });
  }
  /// As above; an error ends the actor.
  template <class Self, class OnValue>
  ticket then(Self* self, OnValue on_value) && {
    return std::move(*this).then(self, std::move(on_value), [self](caf::error& reason) { self->quit(reason); });
  }

  /// Blocks. Throws `errc::would_deadlock` in an actor that lives on the loop.
  caf::expected<T> wait() && {
    const status outcome = std::move(work_).start().result().outcome;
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
