// How an operation's completion finds its actor.
#pragma once

#include <caf/actor_cast.hpp>
#include <caf/expected.hpp>

#include <comm/compat.hpp>

namespace comm::detail {

/// Defined for the four kinds of completion.
template <class Result>
ticket post_completion(operation_base& operation, caf::abstract_actor* owner);
/// `deliver` has to call `deliver_value`.
ticket post_value(operation_base& operation, caf::abstract_actor* owner, deliver_function deliver);
/// Sends `value`, or else the failure.
void deliver_value(void* owner, reply_address reply, completion& end, caf::message value);
/// The completion resumes what `reply` names.
ticket start_for_resumption(operation_base& operation, caf::abstract_actor& owner, reply_address reply);

template <class Result>
struct actor_delivery {
  template <class Self>
  static ticket post(operation_base& operation, const Self& self) {
    if constexpr (completion_kind<Result>)
      return post_completion<Result>(operation, actor_behind(self));
    else if constexpr (std::is_void_v<Result>)
      return post_completion<done>(operation, actor_behind(self));
    else
      return post_value(operation, actor_behind(self),
                        [](void* owner, reply_address reply, completion& end, const caf::actor_system*) {
                          deliver_value(
                              owner, reply, end,
                              end.outcome.ok() ? caf::make_message(take_result<Result>(end)) : caf::message{});
                        });
  }

  template <class Self, class OnDone, class OnFailure>
  static ticket then(operation_base& operation, Self* self, OnDone on_done, OnFailure on_failure) {
    auto next = [on_done = std::move(on_done), on_failure = std::move(on_failure)](wait_outcome& outcome) mutable {
      completion& end = std::get<completion>(outcome);
      if (end.outcome.ok()) return run_callback([&] { return use_result<Result>(on_done, end); });
      failed failure{std::move(end)};
      if constexpr (std::is_invocable_v<OnFailure&, failed&>)
        run_callback([&] { return on_failure(failure); });
      else
        run_callback([&] { return on_failure(failure.reason); });
    };
    return start_for_resumption(operation, *self, add_continuation(*self, make_continuation(std::move(next))));
  }

  template <class Self>
  static auto quit_on_failure(Self* self) {
    return [self](failed& failure) { self->quit(failure.reason); };
  }

  static caf::expected<Result> to_expected(completion& end) {
    if (!end.outcome.ok()) return to_error(end.outcome);
    if constexpr (std::is_void_v<Result>)
      return caf::expected<void>{};
    else
      return take_result<Result>(end);
  }
};

}  // namespace comm::detail
