// Finds the members `flush`, `tick` and `on_timer` of a stage's function, so that one that would never be called is
// refused.
#pragma once

#include <functional>

#include <comm/stage.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// The object that has the members, also behind a `std::ref`.
template <class Function>
using object_of = std::remove_reference_t<std::unwrap_reference_t<Function>>;

struct hook_names {
  int flush;
  int tick;
  int on_timer;
};

/// A name is ambiguous in it if `Object` has it too, even as a template, an overload or a private member.
template <class Object>
struct hook_probe : Object, hook_names {};

template <class Object>
concept derivable = std::is_class_v<Object> && !std::is_final_v<Object>;

/// A public data member does not count.
template <class Object>
consteval bool names_flush() {
  if constexpr (requires { &Object::flush; })
    return !std::is_member_object_pointer_v<decltype(&Object::flush)>;
  else if constexpr (derivable<Object>)
    return !requires {
      &hook_probe<std::remove_cv_t<Object>>::flush;
    };
  else
    return false;
}

template <class Object>
consteval bool names_tick() {
  if constexpr (requires { &Object::tick; })
    return !std::is_member_object_pointer_v<decltype(&Object::tick)>;
  else if constexpr (derivable<Object>)
    return !requires {
      &hook_probe<std::remove_cv_t<Object>>::tick;
    };
  else
    return false;
}

template <class Object>
consteval bool names_on_timer() {
  if constexpr (derivable<Object>) return !requires {
      &hook_probe<std::remove_cv_t<Object>>::on_timer;
    };
  else
    return requires {
      &Object::on_timer;
    };
}

template <class Object, class... Args>
concept can_time = requires(Object& object, Args&... args) {
  object.on_timer(args...);
};

template <class Object, class... Args>
concept can_flush = requires(Object& object, Args&... args) {
  object.flush(args...);
};

template <class Object, class... Args>
concept can_tick = requires(Object& object, Args&... args) {
  object.tick(args...);
};

/// Makes a call whose result can only say that it has failed.
void call_checked(auto call) {
  if constexpr (std::is_same_v<decltype(call()), status>) {
    call().check();
  } else {
    static_assert(std::is_void_v<decltype(call())>,
                  "comm pipeline: a flush, a tick and a function that takes a comm::emitter return nothing or a "
                  "comm::status; only a sink can return a comm::flow");
    call();
  }
}

}  // namespace comm::detail
