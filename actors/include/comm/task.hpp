// Actors as straight-line code. See docs/coroutines.md.
#pragma once

#include <comm/detail/task_frame.hpp>
#include <comm/reply.hpp>

namespace comm {

/// A coroutine that gives a `T`. It runs once another task awaits it, or as a root, an actor's function or a handler,
/// or through `comm::start`. From then on it belongs to that actor, runs only in its turns, and is destroyed with it.
template <class T>
class [[nodiscard]] task {
public:
  static_assert(!std::is_reference_v<T>, "comm: a task gives a value, and no reference");
  /// For the compiler.
  using promise_type = detail::task_promise<T>;

  /// Awaiting an empty one throws `errc::invalid_argument`.
  task() noexcept = default;
  /// Leaves `other` empty.
  task(task&& other) noexcept : frame_{std::exchange(other.frame_, nullptr)} {}
  /// Destroys its own coroutine, and takes the other's.
  task& operator=(task other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~task() {
    if (frame_ != nullptr) frame_->destroy();
  }

private:
  friend promise_type;
  friend struct detail::wait_maker<task>;

  explicit task(detail::task_frame* frame) noexcept : frame_{frame} {}

  detail::task_frame* frame_ = nullptr;
};

namespace detail {

template <class T>
struct task_wait final : frame_wait {
  using result_type = T;
  using frame_wait::frame_wait;

  T take() { return static_cast<task_result<T>&>(success()).take(); }
};

template <class T>
struct wait_maker<task<T>> {
  static task_wait<T> make(task<T>& given) noexcept { return task_wait<T>{std::exchange(given.frame_, nullptr)}; }
};

template <class Result>
struct result_wait final : operation_wait {
  using result_type = Result;
  using operation_wait::operation_wait;

  Result take() { return take_result<Result>(success()); }
};

template <class Result>
struct wait_maker<operation<Result>> {
  static result_wait<Result> make(operation<Result>& given) {
    return result_wait<Result>{operation_access::base_of(given)};
  }
};

template <>
struct wait_maker<operation<sent>> {
  static send_wait make(operation<sent>& given) noexcept { return send_wait{operation_access::parts_of(given)}; }
};

/// `Results` are those of a typed actor's interface, or just `caf::message`.
template <class... Results>
struct reply_wait final : response_wait {
  using result_type = decltype(std::declval<reply>().as<Results...>());
  using response_wait::response_wait;

  result_type take() { return reply{std::move(success())}.as<Results...>(); }
};

template <>
struct reply_wait<caf::message> final : response_wait {
  using result_type = reply;
  using response_wait::response_wait;

  reply take() { return reply{std::move(success())}; }
};

template <std::derived_from<wait_node> Wait>
struct wait_maker<Wait> {
  static Wait make(Wait& given) { return std::move(given); }
};

template <class Base>
requires(!std::derived_from<Base, wait_node>) struct wait_maker<fragile<Base>> : wait_maker<Base> {
};

// GCC warns of a frame in a header that holds a type of an anonymous namespace.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

template <class Function, class... Arguments>
std::invoke_result_t<Function&, Arguments...> keep_and_call(Function function, Arguments... arguments) {
  co_return co_await std::invoke(function, std::move(arguments)...);
}

#pragma GCC diagnostic pop

enum class task_role : std::uint8_t {
  helper,
  /// It gives a `caf::message`, which answers the mail that is being handled.
  handler,
  /// Its end is its actor's.
  body,
};

/// Runs it until it first waits. Call it only in `self`'s own handlers.
void start_task(caf::scheduled_actor& self, frame_wait&& started, task_role role);

}  // namespace detail

/// The task `function(arguments...)`, which keeps both. A lambda that is called directly is not kept by its task.
template <class Function, class... Arguments>
auto call(Function&& function, Arguments&&... arguments) {
  using made = std::invoke_result_t<std::decay_t<Function>&, std::decay_t<Arguments>...>;
  static_assert(detail::is_task<made>, "comm: the function must give a comm::task");
  constexpr bool is_fragile = detail::is_miscompiled<Function> || (detail::is_miscompiled<Arguments> || ...);
  return detail::fragile_if<is_fragile, made>{detail::keep_and_call<std::decay_t<Function>, std::decay_t<Arguments>...>(
      std::forward<Function>(function), std::forward<Arguments>(arguments)...)};
}

/// Starts the task `function(arguments...)` in `self`, and runs it until it first waits. It keeps both, as
/// `std::thread` does. An exception that leaves it ends the actor. Call it only in `self`'s own handlers and tasks.
template <class Function, class... Arguments>
void start(caf::scheduled_actor* self, Function function, Arguments... arguments) {
  constexpr bool is_call = detail::is_task<Function>;
  static_assert(!is_call, "comm: write comm::start(self, function, arguments...), so that the task can keep them");
  if constexpr (!is_call) {
    auto work = comm::call(std::move(function), std::move(arguments)...);
    detail::start_task(*self, detail::make_wait(work), detail::task_role::helper);
  }
}

/// To await. It follows the actor's clock, which is virtual in a simulation. Zero lets the actor's other mail go first.
[[nodiscard]] inline detail::sleep_wait sleep(any_duration time) noexcept {
  return detail::sleep_wait{detail::bounded(time)};
}

}  // namespace comm

#include <comm/detail/task_hooks.hpp>
