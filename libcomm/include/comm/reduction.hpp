// The built-in operations of reductions. They are vectorised for integers, `float` and `double`, where integers wrap
// around, and work for any other type that has the operator. They are constants, for any thread.
#pragma once

#include <cstdint>

namespace comm {
namespace detail {

enum class reduction : std::uint8_t {
  none,
  users,
  sum,
  product,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
};

template <reduction Which>
struct built_in {
  template <class T>
  constexpr T operator()(const T& left, const T& right) const {
    if constexpr (Which == reduction::sum) return static_cast<T>(left + right);
    if constexpr (Which == reduction::product) return static_cast<T>(left * right);
    if constexpr (Which == reduction::min) return right < left ? right : left;
    if constexpr (Which == reduction::max) return left < right ? right : left;
    if constexpr (Which == reduction::bit_and) return static_cast<T>(left & right);
    if constexpr (Which == reduction::bit_or) return static_cast<T>(left | right);
    if constexpr (Which == reduction::bit_xor) return static_cast<T>(left ^ right);
    // Without a short circuit, which would keep the loop from being vectorised.
    if constexpr (Which == reduction::logical_and) return static_cast<T>(int{left != T{}} & int{right != T{}});
    if constexpr (Which == reduction::logical_or) return static_cast<T>(int{left != T{}} | int{right != T{}});
  }
};

}  // namespace detail

inline constexpr detail::built_in<detail::reduction::sum> sum;
inline constexpr detail::built_in<detail::reduction::product> product;
inline constexpr detail::built_in<detail::reduction::min> min;
inline constexpr detail::built_in<detail::reduction::max> max;
inline constexpr detail::built_in<detail::reduction::bit_and> bit_and;
inline constexpr detail::built_in<detail::reduction::bit_or> bit_or;
inline constexpr detail::built_in<detail::reduction::bit_xor> bit_xor;
inline constexpr detail::built_in<detail::reduction::logical_and> logical_and;
inline constexpr detail::built_in<detail::reduction::logical_or> logical_or;

}  // namespace comm
