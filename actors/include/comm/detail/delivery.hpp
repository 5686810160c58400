// How an operation's completion finds its actor.
#pragma once

#include <caf/actor_cast.hpp>

#include <comm/compat.hpp>

namespace comm::detail {

/// Defined for the four kinds of result.
template <class Result>
ticket start_for_actor(operation_base& operation, caf::abstract_actor* owner, reply_address reply);

template <class Result>
struct actor_delivery {
  template <class Self>
  static ticket post(operation_base& operation, const Self& self) {
    return start_for_actor<Result>(operation, actor_behind(self), {});
  }

  template <class Self, class OnDone, class OnFailure>
  static ticket then(operation_base& operation, Self* self, OnDone on_done, OnFailure on_failure) {
    auto next = [on_done = std::move(on_done), on_failure = std::move(on_failure)](wait_outcome& end) mutable {
      if (auto* result = std::get_if<Result>(&end))
        on_done(*result);
      else if constexpr (std::is_invocable_v<OnFailure&, failed&>)
        on_failure(std::get<failed>(end));
      else
        on_failure(std::get<failed>(end).reason);
    };
    return start_for_actor<Result>(operation, self, add_continuation(*self, make_continuation(std::move(next))));
  }

  template <class Self>
  static auto quit_on_failure(Self* self) {
    return [self](failed& failure) { self->quit(failure.reason); };
  }
};

}  // namespace comm::detail
