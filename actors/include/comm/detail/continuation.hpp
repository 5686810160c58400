// The handlers that `then` and `monitor` add to a user's actor.
#pragma once

#include <caf/fwd.hpp>
#include <memory>
#include <variant>

#include <comm/messages.hpp>

namespace comm {
template <class T = void>
class task;
}

namespace comm::detail {

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<task<T>> = true;

/// How an operation ended, or why a monitored actor did.
using wait_outcome = std::variant<caf::error, completion>;

/// The response that runs a continuation, or ends the wait of a task.
struct resumption {
  std::uint64_t continuation = 0;
  wait_outcome outcome;
};

/// Runs at most once, in its actor. It is destroyed with the actor's other handlers if that ends first.
class continuation {
public:
  continuation() = default;
  continuation(const continuation&) = delete;
  continuation& operator=(const continuation&) = delete;
  virtual ~continuation() = default;

  virtual void resume(wait_outcome& outcome) = 0;
};

template <class Function>
std::unique_ptr<continuation> make_continuation(Function function) {
  struct holder final : continuation {
    explicit holder(Function&& held) : function{std::move(held)} {}
    void resume(wait_outcome& outcome) override { function(outcome); }

    Function function;
  };
  return std::make_unique<holder>(std::move(function));
}

template <class Call>
void run_callback(Call call) {
  static_assert(!is_task<decltype(call())>, "comm: a callback cannot be a task, but it can comm::start one");
  call();
}

/// Call these three only in `self`'s own handlers. `self` does not end for want of a behavior while it has any.
reply_address add_continuation(caf::scheduled_actor& self, std::unique_ptr<continuation> next);
/// `next` gets the reason for the end of `observed`, which may be null.
reply_address add_monitor(caf::scheduled_actor& self, caf::abstract_actor* observed,
                          std::unique_ptr<continuation> next);
/// Harmless if it has run.
void remove_continuation(caf::scheduled_actor& self, reply_address which);

/// Any thread.
void resume(caf::abstract_actor& self, reply_address reply, wait_outcome outcome);

}  // namespace comm::detail
