// The built-in operations of reductions. They are vectorised for integers, `float` and `double`, where integers wrap
// around, and work for any other type that has the operator. They are constants, for any thread.
//
// `min` and `max` are IEEE 754's `minimum` and `maximum`: a NaN gives NaN, and -0 is less than +0. The logical
// operations give 0 or 1.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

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

/// Also those that `std::floating_point` leaves out in some modes, such as `_Float16`.
template <class T>
concept any_float = std::floating_point<T> ||(std::is_convertible_v<T, double> && !std::is_integral_v<T> &&
                                              !std::is_enum_v<T> && !std::is_class_v<T> && !std::is_union_v<T>);

template <any_float T>
constexpr bool has_minus_sign(T zero) noexcept {
  // Unlike `signbit`, this is vectorised for both widths.
  if constexpr (std::is_same_v<T, float>)
    return __builtin_copysignf(1, zero) < 0;
  else
    return __builtin_copysign(1, static_cast<double>(zero)) < 0;
}

/// Whether `right` is the result of `min` or `max`. No comparison holds for a NaN on the left, which therefore stays.
/// There is no short circuit, which would keep the loop from being vectorised.
template <reduction Which, class T>
constexpr bool takes_right(const T& left, const T& right) {
  int takes = static_cast<bool>(Which == reduction::min ? right < left : left < right);
  if constexpr (std::equality_comparable<T> && !std::is_integral_v<T>)
    takes |= int{!(right == right)};  // NOLINT(misc-redundant-expression): a NaN
  if constexpr (any_float<T>) takes |= int{left == right} & int{has_minus_sign(Which == reduction::min ? right : left)};
  return takes != 0;
}

template <reduction Which>
struct built_in {
  template <class T>
  constexpr T operator()(const T& left, const T& right) const {
    if constexpr (Which == reduction::sum) return static_cast<T>(left + right);
    if constexpr (Which == reduction::product) return static_cast<T>(left * right);
    if constexpr (Which == reduction::min || Which == reduction::max)
      return takes_right<Which>(left, right) ? right : left;
    if constexpr (Which == reduction::bit_and) return static_cast<T>(left & right);
    if constexpr (Which == reduction::bit_or) return static_cast<T>(left | right);
    if constexpr (Which == reduction::bit_xor) return static_cast<T>(left ^ right);
    // Without a short circuit, which would keep the loop from being vectorised.
    if constexpr (Which == reduction::logical_and) return static_cast<T>(int{left != T{}} & int{right != T{}});
    if constexpr (Which == reduction::logical_or) return static_cast<T>(int{left != T{}} | int{right != T{}});
  }
};

}  // namespace detail

/// `a + b`
inline constexpr detail::built_in<detail::reduction::sum> sum;
/// `a * b`
inline constexpr detail::built_in<detail::reduction::product> product;
/// The lesser; NaN if either is.
inline constexpr detail::built_in<detail::reduction::min> min;
/// The greater; NaN if either is.
inline constexpr detail::built_in<detail::reduction::max> max;
/// `a & b`
inline constexpr detail::built_in<detail::reduction::bit_and> bit_and;
/// `a | b`
inline constexpr detail::built_in<detail::reduction::bit_or> bit_or;
/// `a ^ b`
inline constexpr detail::built_in<detail::reduction::bit_xor> bit_xor;
/// `a && b`
inline constexpr detail::built_in<detail::reduction::logical_and> logical_and;
/// `a || b`
inline constexpr detail::built_in<detail::reduction::logical_or> logical_or;

}  // namespace comm
