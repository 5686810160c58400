// Which types mean the same in another process when their bytes are copied there.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>
#include <variant>

namespace comm::detail {

/// Other libraries' spans and string views, such as CAF's, do not say that they are views.
template <class T>
concept view_like = std::ranges::view<T> || std::ranges::enable_borrowed_range<T> || requires(T view) {
  view.remove_prefix(1);
} || requires(T view) {
  view.subspan(0, 1);
};

/// A `T` is an address or has one, as far as its type shows. The members of a user's struct cannot be seen.
template <class T>
inline constexpr bool has_address = [] {
  if constexpr (std::is_pointer_v<T> || std::is_member_pointer_v<T> || std::input_or_output_iterator<T> || view_like<T>)
    return true;
  else if constexpr (std::ranges::range<T>)
    return has_address<std::ranges::range_value_t<T>>;
  else
    return false;
}();
template <class T>
inline constexpr bool has_address<std::reference_wrapper<T>> = true;
template <class T>
inline constexpr bool has_address<std::initializer_list<T>> = true;
template <class T>
inline constexpr bool has_address<std::optional<T>> = has_address<std::remove_cv_t<T>>;
template <class... Types>
inline constexpr bool has_address<std::variant<Types...>> = (has_address<std::remove_cv_t<Types>> || ...);

// The compiler quotes the line of a constraint that fails, with its comment.
template <class T>
concept free_of_addresses =
    !has_address<std::remove_cv_t<T>>;  // comm: pointers, views and spans are no data; send what they point to

template <class T>
concept plain_data = std::is_trivially_copyable_v<T> && free_of_addresses<T>;

}  // namespace comm::detail
