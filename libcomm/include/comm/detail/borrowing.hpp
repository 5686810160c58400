// The memory that an operation may use in place until its completion.
#pragma once

#include <comm/buffer.hpp>

namespace comm::detail {

/// It counts as a range of one element. A pointer's own bytes are never what was meant.
template <class T>
concept plain_value = std::is_trivially_copyable_v<T> && !std::ranges::range<T> && !std::is_pointer_v<T>;

/// A span, a string view, or a container that is no temporary.
template <class T>
concept borrowable_range = plain_range<T> && std::ranges::borrowed_range<T>;

template <class T>
concept borrowable = borrowable_range<T> ||(std::is_lvalue_reference_v<T>&& plain_value<std::remove_reference_t<T>>);

template <class T>
auto elements_of(T& data) noexcept {
  if constexpr (std::ranges::range<T>)
    return std::span{data};
  else
    return std::span<T, 1>{std::addressof(data), 1};
}

template <class T>
using element_of = typename decltype(elements_of(std::declval<T&>()))::value_type;

}  // namespace comm::detail
