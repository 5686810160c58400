// How an operation's completion finds its actor.
#pragma once

#include <caf/actor_cast.hpp>

#include <comm/compat.hpp>

namespace comm::detail {

/// Defined for the four kinds of result.
template <class Result>
ticket start_for_actor(operation_base& operation, caf::abstract_actor* owner, caf::message_id response);

template <class Result>
struct actor_delivery {
  template <class Self>
  static ticket post(operation_base& operation, const Self& self) {
    return start_for_actor<Result>(operation, actor_behind(self), caf::make_message_id());
  }

  template <class Self, class OnDone, class OnFailure>
  static ticket then(operation_base& operation, Self* self, OnDone on_done, OnFailure on_failure) {
    const auto response =
        compat::expect_response(*self, caf::behavior{[f = std::move(on_done)](Result& result) mutable { f(result); },
                                                     [f = std::move(on_failure)](failed& failure) mutable {
                                                       if constexpr (std::is_invocable_v<OnFailure&, failed&>)
                                                         f(failure);
                                                       else
                                                         f(failure.reason);
                                                     }});
    return start_for_actor<Result>(operation, self, response);
  }

  template <class Self>
  static auto quit_on_failure(Self* self) {
    return [self](failed& failure) { self->quit(failure.reason); };
  }
};

}  // namespace comm::detail
