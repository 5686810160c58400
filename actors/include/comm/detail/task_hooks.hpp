// Teaches CAF that a handler or an actor's function may be a task. CAF would call it and drop the result, so its
// templates are specialised to wrap such functions. The parts that differ by version are in caf_tasks.hpp.
#pragma once

#include <caf/actor_factory.hpp>
#include <caf/deduce_mpi.hpp>
#include <caf/detail/init_fun_factory.hpp>
#include <caf/detail/invoke_result_visitor.hpp>
#include <caf/expected.hpp>
#include <caf/infer_handle.hpp>
#include <caf/timeout_definition.hpp>

#include <comm/task.hpp>

// GCC warns of a frame in a header that holds a type of an anonymous namespace.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace comm::detail {

template <class T, class... Parameters>
auto signature_of(task<T> (*)(Parameters...)) -> task<T> (*)(Parameters...);
template <class T, class Class, class... Parameters>
auto signature_of(task<T> (Class::*)(Parameters...)) -> task<T> (*)(Parameters...);
template <class T, class Class, class... Parameters>
auto signature_of(task<T> (Class::*)(Parameters...) const) -> task<T> (*)(Parameters...);
template <class Function>
auto signature_of(const Function&) -> decltype(detail::signature_of(&Function::operator()));

/// A pointer to a function with the same parameters and result.
template <class Function>
using task_signature = decltype(detail::signature_of(std::declval<Function>()));

template <class Function>
concept task_function = requires {
  typename task_signature<Function>;
};

// Handlers

/// How CAF writes the answer of a handler that gives a `T`, and that answer.
template <class T>
struct answer_of {
  using type = caf::result<T>;
  static caf::message make(T&& value) { return caf::make_message(std::move(value)); }
};
template <>
struct answer_of<void> {
  using type = caf::result<void>;
};
template <class... Values>
struct answer_of<std::tuple<Values...>> {
  using type = caf::result<Values...>;
  static caf::message make(std::tuple<Values...>&& values) {
    return std::apply([](Values&... each) { return caf::make_message(std::move(each)...); }, values);
  }
};
template <class T>
struct answer_of<caf::expected<T>> : answer_of<T> {
  static caf::message make(caf::expected<T>&& value) {
    if (!value) return caf::make_message(std::move(value.error()));
    if constexpr (std::is_void_v<T>)
      return {};
    else
      return answer_of<T>::make(std::move(*value));
  }
};
template <>
struct answer_of<reply> {
  static caf::message make(reply&& value) { return value.content(); }
};

/// What a `task_handler` returns to CAF, whose visitor knows the actor.
struct handler_task {
  task<caf::message> work;
};

void start_handler(caf::detail::invoke_result_visitor& visitor, handler_task& handler);

template <class Function, class Signature = task_signature<Function>>
class task_handler;

/// Gives each task its own copy of the message's values, and a hold on the function.
template <class Function, class T, class... Parameters>
class task_handler<Function, task<T> (*)(Parameters...)> {
public:
  task_handler(Function function) : function_{std::make_shared<Function>(std::move(function))} {}

  handler_task operator()(std::decay_t<Parameters>&... values) const {
    return {answer(function_, std::move(values)...)};
  }

private:
  static task<caf::message> answer(std::shared_ptr<Function> function, std::decay_t<Parameters>... values) {
    if constexpr (std::is_void_v<T>) {
      co_await (*function)(std::forward<Parameters>(values)...);
      co_return caf::message{};
    } else {
      T result = co_await (*function)(std::forward<Parameters>(values)...);
      co_return answer_of<T>::make(std::move(result));
    }
  }

  std::shared_ptr<Function> function_;
};

// Actors' functions

template <class Function, class... Parameters>
task<> run_body(Function function, std::decay_t<Parameters>... values) {
  co_await function(std::forward<Parameters>(values)...);
}

template <class Function, class Self, class Signature = task_signature<Function>>
struct actor_body;

template <class Function, class Self, class... Parameters>
struct actor_body<Function, Self, task<> (*)(Parameters...)> {
  actor_body(Function given) : function{std::move(given)} {}

  void operator()(Self* self, std::decay_t<Parameters>... values) {
    task<> work = run_body<Function, Parameters...>(std::move(function), std::move(values)...);
    start_task(*self, make_wait(work), task_role::body);
  }

  Function function;
};

template <class Function, class Self, class... Parameters>
struct actor_body<Function, Self, task<> (*)(Self*, Parameters...)> {
  static_assert(
      std::derived_from<Self, caf::event_based_actor>,
      "comm: only the function of an untyped event-based actor can be a task; a typed one can comm::start it");

  actor_body(Function given) : function{std::move(given)} {}

  void operator()(Self* self, std::decay_t<Parameters>... values) {
    task<> work = run_body<Function, Self*, Parameters...>(std::move(function), self, std::move(values)...);
    start_task(*self, make_wait(work), task_role::body);
  }

  Function function;
};

template <class Function, class Self, class T, class... Parameters>
requires(!std::is_void_v<T>) struct actor_body<Function, Self, task<T> (*)(Parameters...)> {
  static_assert(std::is_void_v<T>, "comm: the function of an actor must be a comm::task<>, as nobody takes its value");
};

/// What `add_actor_type` calls.
template <class Function, class Self, class Behavior, class... Parameters>
using body_decorator =
    caf::fun_decorator<actor_body<Function, Self>, Self, Behavior, caf::spawn_mode::function_with_selfptr, void,
                       compat::type_list<Self*, Parameters...>>;

}  // namespace comm::detail

#pragma GCC diagnostic pop

namespace caf::detail {

template <>
inline void invoke_result_visitor::operator()(comm::detail::handler_task& xs) {
  comm::detail::start_handler(*this, xs);
}

template <class T, class... Parameters>
struct dmi<comm::task<T>(Parameters...)> : dmi<typename comm::detail::answer_of<T>::type(Parameters...)> {};

template <class Self, comm::detail::task_function Function>
class init_fun_factory<Self, Function> : public init_fun_factory<Self, comm::detail::actor_body<Function, Self>> {};

}  // namespace caf::detail

namespace caf {

template <comm::detail::task_function Function>
struct timeout_definition<Function> {
  static_assert(!comm::detail::task_function<Function>,
                "comm: a timeout's handler cannot be a task, but it can comm::start one");
};

template <class T, class Self>
struct infer_handle_from_fun_impl<comm::task<T>, Self*, true> : infer_handle_from_fun_impl<void, Self*, true> {};

template <class Function, class Self, class Behavior, class T, class... Parameters>
class fun_decorator<Function, Self, Behavior, caf::spawn_mode::function, comm::task<T>,
                    comm::detail::compat::type_list<Parameters...>>
    : public comm::detail::body_decorator<Function, Self, Behavior, Parameters...> {
  using base = comm::detail::body_decorator<Function, Self, Behavior, Parameters...>;
  using base::base;
};

template <class Function, class Self, class Behavior, class T, class... Parameters>
class fun_decorator<Function, Self, Behavior, caf::spawn_mode::function_with_selfptr, comm::task<T>,
                    comm::detail::compat::type_list<Self*, Parameters...>>
    : public comm::detail::body_decorator<Function, Self, Behavior, Parameters...> {
  using base = comm::detail::body_decorator<Function, Self, Behavior, Parameters...>;
  using base::base;
};

}  // namespace caf

#include <comm/detail/caf_tasks.hpp>
