// CAF 1's own inspectors want an `inspect` for each enumeration, and a type id for each alternative of a variant.
// `comm::fields` hands them such members in an adapter, so that a struct needs no more than it does on CAF 0.17.
#pragma once

#include <caf/inspector_access.hpp>

#include <comm/detail/value_kinds.hpp>

namespace comm::detail::compat {

/// `Outer` are the sequences that `T` lies in.
template <class T, class... Outer>
consteval bool needs_adapter() {
  if constexpr ((std::is_same_v<T, Outer> || ...))
    return false;
  else if constexpr (std::is_enum_v<T> || codec::is_a<T, std::chrono::time_point>)
    return !describes_itself<T>();
  else if constexpr (codec::is_a<T, std::variant>)
    return true;
  else if constexpr (codec::is_a<T, std::optional>)
    return codec::is_a<typename T::value_type, std::optional> || needs_adapter<typename T::value_type, Outer...>();
  else if constexpr (codec::tuple_like<T>)
    return []<template <class...> class Tuple, class... Parts>(Tuple<Parts...>*) {
      return (needs_adapter<std::remove_cvref_t<Parts>, Outer...>() || ...);
    }(static_cast<T*>(nullptr));
  else if constexpr (codec::fixed_range<T>)
    return needs_adapter<std::ranges::range_value_t<T>, Outer...>();
  else if constexpr (codec::sequence<T>)
    return needs_adapter<typename T::value_type, T, Outer...>();
  else
    return false;
}

template <class T>
struct adapted {
  T& value;
};

/// The member itself, or an adapter for it.
template <class T>
using field_for = std::conditional_t<needs_adapter<std::remove_const_t<T>>(), adapted<std::remove_const_t<T>>, T&>;

template <class T>
field_for<T> as_field(T& member) {
  if constexpr (std::is_reference_v<field_for<T>>)
    return member;
  else
    return {const_cast<std::remove_const_t<T>&>(member)};  // only a set's elements and a map's keys, to be saved
}

template <class Inspector, class T>
bool apply_part(Inspector& f, T& part) {
  auto&& field = as_field(part);
  return f.apply(field);
}

template <std::size_t Index, class Inspector, class Variant>
bool apply_alternative(Inspector& f, Variant& value, std::size_t index) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    f.emplace_error(caf::sec::invalid_field_type);
    return false;
  } else if (index != Index) {
    return apply_alternative<Index + 1>(f, value, index);
  } else {
    if constexpr (Inspector::is_loading) value.template emplace<Index>();
    return apply_part(f, std::get<Index>(value));
  }
}

template <class Inspector, class T>
bool apply_sequence(Inspector& f, T& items) {
  std::size_t size = std::size(items);
  if (!f.begin_sequence(size)) return false;
  if constexpr (Inspector::is_loading) {
    for (items.clear(); size != 0; --size) {
      typename codec::loadable<typename T::value_type>::type each{};
      if (!apply_part(f, each)) return false;
      items.insert(items.end(), std::move(each));
    }
  } else {
    for (auto& each : items)
      if (!apply_part(f, each)) return false;
  }
  return f.end_sequence();
}

template <class Inspector, class T>
bool inspect(Inspector& f, adapted<T>& field) {
  T& value = field.value;
  if constexpr (std::is_enum_v<T>) {
    using number = std::underlying_type_t<T>;
    return f.apply([&] { return static_cast<number>(value); }, [&](number read) { value = static_cast<T>(read); });
  } else if constexpr (codec::is_a<T, std::chrono::time_point>) {
    return f.apply([&] { return value.time_since_epoch(); }, [&](typename T::duration read) { value = T{read}; });
  } else if constexpr (codec::is_a<T, std::variant>) {
    auto index = static_cast<std::uint8_t>(value.index());
    return f.begin_tuple(2) && f.apply(index) && apply_alternative<0>(f, value, index) && f.end_tuple();
  } else if constexpr (codec::is_a<T, std::optional>) {
    std::size_t size = value ? 1 : 0;
    if (!f.begin_sequence(size)) return false;
    if constexpr (Inspector::is_loading) size != 0 ? void(value.emplace()) : value.reset();
    return (!value || apply_part(f, *value)) && f.end_sequence();
  } else if constexpr (codec::tuple_like<T>) {
    return f.begin_tuple(std::tuple_size_v<T>) &&
           std::apply([&](auto&... each) { return (apply_part(f, each) && ...); }, value) && f.end_tuple();
  } else if constexpr (codec::fixed_range<T>) {
    return f.begin_tuple(std::size(value)) &&
           std::ranges::all_of(value, [&](auto& each) { return apply_part(f, each); }) && f.end_tuple();
  } else {
    return apply_sequence(f, value);
  }
}

}  // namespace comm::detail::compat
