// The promise of a task.
#pragma once

#include <coroutine>

#include <comm/detail/continuation.hpp>
#include <comm/detail/fragile.hpp>
#include <comm/detail/waits.hpp>

namespace comm::detail {

/// `make` turns an `Awaitable` into a wait that has a `result_type`, which its `take` gives.
template <class Awaitable>
struct wait_maker;

template <class Awaitable>
concept awaitable = requires {
  &wait_maker<std::remove_cvref_t<Awaitable>>::make;
};

/// It takes what it is given, even an lvalue.
template <class Awaitable>
auto make_wait(Awaitable& given) {
  static_assert(awaitable<Awaitable>,
                "comm: a task awaits operations, requests, sleeps and other tasks, and nothing else, because it may "
                "resume only in its actor's turns");
  return wait_maker<std::remove_cv_t<Awaitable>>::make(given);
}

template <class Awaitable>
using wait_for = decltype(make_wait(std::declval<std::remove_reference_t<Awaitable>&>()));

template <class Wait>
class awaiter;

class task_frame : public wait_parent {
public:
  task_frame() = default;
  task_frame(const task_frame&) = delete;
  task_frame& operator=(const task_frame&) = delete;

  static void* operator new(std::size_t size);
  static void operator delete(void* memory, std::size_t size) noexcept;

  // For the compiler
  [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }
  [[nodiscard]] std::suspend_always final_suspend() const noexcept { return {}; }
  void unhandled_exception() noexcept { problem_ = std::current_exception(); }
  template <class Awaitable>
  auto await_transform(Awaitable&& given) {
    static_assert(!is_miscompiled<Awaitable>,
                  "comm: GCC before 13 destroys a struct or a lambda twice that is made within a co_await expression; "
                  "put it in a variable first and pass that without std::move, or put what you await in a variable");
    return awaiter<wait_for<Awaitable>>{*this, given};
  }

  /// False if `wait` has ended already.
  bool suspend_on(wait_node& wait) noexcept;
  void destroy() noexcept { handle_.destroy(); }

  [[nodiscard]] const wait_context& context() const noexcept { return context_; }
  /// The one that awaits it, if any.
  [[nodiscard]] task_frame* caller() const noexcept { return caller_; }
  /// Where its variables are.
  [[nodiscard]] std::span<const std::byte> memory() const noexcept;
  /// Calls `action` when the task has returned or thrown, unless `reason` is gone by then.
  void at_end(std::weak_ptr<const void> reason, std::function<void()> action);

protected:
  ~task_frame() = default;

  std::coroutine_handle<> handle_;

private:
  friend class frame_wait;

  /// These give true if it has ended.
  bool start(frame_wait& owner);
  bool cancel();
  bool run();
  void on_end(wait_node& child) final;

  wait_context context_;
  frame_wait* owner_ = nullptr;
  task_frame* caller_ = nullptr;
  wait_node* waiting_ = nullptr;
  bool is_cancelled_ = false;
  std::exception_ptr problem_;
  std::vector<std::pair<std::weak_ptr<const void>, std::function<void()>>> end_actions_;
};

template <class Wait>
class awaiter {
public:
  template <class Awaitable>
  awaiter(task_frame& frame, Awaitable& given) : frame_{frame}, wait_{make_wait(given)} {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> /*self*/) noexcept { return frame_.suspend_on(wait_); }
  typename Wait::result_type await_resume() { return wait_.take(); }

private:
  task_frame& frame_;
  Wait wait_;
};

template <class T>
class task_result : public task_frame {
public:
  template <class Value = T>
  void return_value(Value&& value) {
    value_.emplace(std::forward<Value>(value));
  }
  T take() { return std::move(*value_); }

protected:
  ~task_result() = default;

private:
  std::optional<T> value_;
};

template <>
class task_result<void> : public task_frame {
public:
  void return_void() const noexcept {}
  void take() const noexcept {}

protected:
  ~task_result() = default;
};

template <class T>
class task_promise final : public task_result<T> {
public:
  task<T> get_return_object() noexcept {
    this->handle_ = std::coroutine_handle<task_promise>::from_promise(*this);
    return task<T>{this};
  }
};

}  // namespace comm::detail
