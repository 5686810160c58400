// The memory that an operation may use in place until its completion.
#pragma once

#include <comm/buffer.hpp>

namespace comm::detail {

/// It counts as a range of one element.
template <class T>
concept plain_value = !std::ranges::range<T> && plain_data<T>;

/// A span, a string view, or a container that is no temporary.
template <class T>
concept borrowable_range = plain_range<T> && std::ranges::borrowed_range<T>;

/// A range's element, or the single value itself.
template <class T>
struct value_in : std::remove_cvref<T> {};
template <std::ranges::range T>
struct value_in<T> : std::type_identity<std::ranges::range_value_t<T>> {};

/// The first condition follows from the second. It is there for the compiler's message.
template <class T>
concept borrowable = free_of_addresses<typename value_in<T>::type> &&
    (borrowable_range<T> || (std::is_lvalue_reference_v<T> && plain_value<std::remove_reference_t<T>>));

/// A value or a container of them that is handed over, and not lent.
template <class T>
concept temporary = !std::is_reference_v<T> && !std::is_const_v<T> && !borrowable<T> && borrowable<T&>;

template <class T>
auto elements_of(T& data) noexcept {
  if constexpr (std::ranges::range<T>)
    return std::span{data};
  else
    return std::span<T, 1>{std::addressof(data), 1};
}

template <class T>
using element_of = typename decltype(elements_of(std::declval<T&>()))::value_type;

/// The vector, string or the like that will free borrowed memory. Empty for a variable, an array or a view.
struct container_ref {
  const void* place = nullptr;
  /// Tells whether it still has that memory, or has been moved from.
  const void* (*data_of)(const void* place) noexcept = nullptr;
};

template <class T>
container_ref container_of(T& data) noexcept {
  using bare = std::remove_cv_t<T>;
  if constexpr (std::is_trivially_copyable_v<bare> || view_like<bare>)
    return {};
  else
    return {std::addressof(data), [](const void* place) noexcept -> const void* {
              return std::ranges::data(*static_cast<T*>(const_cast<void*>(place)));
            }};
}

}  // namespace comm::detail
