// The kinds of values that the codec knows, and the compile-time check that a type is made of them.
#pragma once

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/fwd.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <variant>

#include <comm/buffer.hpp>

namespace comm::detail {
namespace compat {

/// It has an `inspect`, or the like.
template <class T>
consteval bool describes_itself();
/// CAF can save and load it, by an `inspect` or otherwise.
template <class T>
consteval bool is_known_to_caf();

}  // namespace compat

namespace codec {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Ts>
inline constexpr bool is_a<Template<Ts...>, Template> = true;

template <class T>
concept number = (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) || std::is_enum_v<T>;
template <class T>
concept raw = number<T> || is_a<T, std::chrono::duration> || is_a<T, std::chrono::time_point>;
template <class T>
concept number_array = (is_a<T, std::vector> || is_a<T, std::basic_string>)&&number<typename T::value_type>;
template <class T>
concept tuple_like = is_a<T, std::pair> || is_a<T, std::tuple>;
template <class T>
concept growable = requires(T items) {
  items.clear();
  items.insert(items.end(), *items.begin());
};
template <class T>
concept sequence = growable<T> && !compat::describes_itself<T>();
template <class T>
concept fixed_range = std::ranges::sized_range<T> && !std::ranges::view<T> &&
                      (std::is_array_v<T> || requires { std::tuple_size<T>::value; });
template <class T>
concept handle = std::is_same_v<T, caf::actor> || std::is_same_v<T, caf::actor_addr> ||
    std::is_same_v<T, caf::strong_actor_ptr> || std::is_same_v<T, caf::weak_actor_ptr>;
/// Marked with `COMM_LOCAL_TYPE`.
template <class T>
concept local = caf::allowed_unsafe_message_type<T>::value;

template <class T>
concept pointer = std::is_pointer_v<T> || std::is_member_pointer_v<T> || is_a<T, std::unique_ptr> ||
    is_a<T, std::shared_ptr> || is_a<T, std::weak_ptr> || is_a<T, std::reference_wrapper>;
/// For a type that is no array: a range that is copied bit for bit cannot own its elements.
template <class T>
concept view = std::ranges::view<T> ||(std::ranges::range<T>&& std::is_trivially_copyable_v<T>);

/// A map's element, with a key that can be loaded.
template <class T>
struct loadable {
  using type = T;
};
template <class Key, class Value>
struct loadable<std::pair<const Key, Value>> {
  using type = std::pair<Key, Value>;
};

enum class flaw { pointer, view, no_inspect, no_default_constructor, no_copy_constructor };

/// A class is instantiated once, so the compiler names each such type once, however often it is used.
template <class T, flaw Why>
struct cannot_travel {
  static_assert(Why != flaw::pointer,
                "comm: a pointer cannot travel between ranks: send the value itself, or a std::optional of it");
  static_assert(Why != flaw::view,
                "comm: a view or a span cannot travel between ranks: send a std::string, a std::vector or a "
                "comm::buffer");
  static_assert(Why != flaw::no_inspect,
                "comm: values travel between ranks, so their type needs an inspect (see comm::fields)");
  static_assert(Why != flaw::no_default_constructor,
                "comm: a type that travels needs a default constructor, with which its receiver makes it");
  static_assert(Why != flaw::no_copy_constructor, "comm: a type that travels must be copyable, as CAF's messages are");
};

struct flawless {};

/// Points to the `cannot_travel` of a flaw without instantiating it.
template <class T, flaw Why>
struct flawed {
  using refusal = cannot_travel<T, Why>;
};

/// The first flaw of two.
template <class Other>
constexpr Other operator|(flawless /*first*/, Other second) {
  return second;
}
template <class T, flaw Why, class Other>
constexpr flawed<T, Why> operator|(flawed<T, Why> first, Other /*second*/) {
  return first;
}

template <class T, flaw Why, bool IsFine>
using flawed_unless = std::conditional_t<IsFine, flawless, flawed<T, Why>>;

template <class T>
using flaw_in_making = flawed_unless<T, flaw::no_default_constructor, std::is_default_constructible_v<T>>;
template <class T>
using flaw_in_copying = flawed_unless<T, flaw::no_copy_constructor, std::is_copy_constructible_v<T>>;

/// Looks through containers as the codec does, and stops at an `inspect`, whose `comm::fields` checks the members.
/// `Outer` are the sequences that `T` lies in: a type can be a sequence of itself.
template <class T, class... Outer>
constexpr auto find_flaw() {
  if constexpr (!std::is_same_v<T, std::remove_cvref_t<T>>) {
    return find_flaw<std::remove_cvref_t<T>, Outer...>();
  } else if constexpr (raw<T> || number_array<T> || handle<T> || local<T> || std::is_same_v<T, bool> ||
                       std::is_same_v<T, buffer> || (std::is_same_v<T, Outer> || ...)) {
    return flawless{};
  } else if constexpr (tuple_like<T>) {
    return []<template <class...> class Tuple, class... Parts>(Tuple<Parts...>*) {
      return (flawless{} | ... | find_flaw<Parts, Outer...>());
    }(static_cast<T*>(nullptr));
  } else if constexpr (is_a<T, std::optional> || is_a<T, std::variant>) {
    return []<template <class...> class Choice, class... Parts>(Choice<Parts...>*) {
      return (flawless{} | ... | (find_flaw<Parts, Outer...>() | flaw_in_making<Parts>{}));
    }(static_cast<T*>(nullptr));
  } else if constexpr (fixed_range<T>) {
    return find_flaw<std::ranges::range_value_t<T>, Outer...>();
  } else if constexpr (sequence<T>) {
    using element = typename loadable<typename T::value_type>::type;
    return find_flaw<element, T, Outer...>() | flaw_in_making<element>{};
  } else if constexpr (pointer<T>) {
    constexpr bool has_inspect = !std::is_pointer_v<T> && compat::describes_itself<T>();
    return flawed_unless<T, flaw::pointer, has_inspect>{};
  } else if constexpr (view<T>) {
    return flawed_unless<T, flaw::view, compat::describes_itself<T>()>{};
  } else {
    constexpr bool is_known = std::is_empty_v<T> || compat::is_known_to_caf<T>();
    return flawed_unless<T, flaw::no_inspect, is_known>{};
  }
}

/// True, or else false and one compile error. The caller skips its code for the type, which would add hundreds.
template <class Finding>
inline constexpr bool accepted = sizeof(typename Finding::refusal) == 0;
template <>
inline constexpr bool accepted<flawless> = true;

/// What a member needs.
template <class T>
inline constexpr bool check_member = accepted<decltype(find_flaw<T>())>;
/// What a value in a message needs, even within a process.
template <class T>
inline constexpr bool check_mailed = accepted<decltype(find_flaw<T>() | flaw_in_copying<T>{})>;
/// What a type in a type id block needs.
template <class T>
inline constexpr bool check_received = accepted<decltype(find_flaw<T>() | flaw_in_copying<T>{} | flaw_in_making<T>{})>;

/// It is marked as local, and the codec has no other way to save it.
template <class T>
concept only_local = local<T> && !std::is_empty_v<T> && !std::ranges::range<T> && !compat::describes_itself<T>();

}  // namespace codec
}  // namespace comm::detail
