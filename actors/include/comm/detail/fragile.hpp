// GCC before 13 destroys an aggregate or a closure twice if it is a temporary of a `co_await` expression and has a
// member with a destructor (its bugs 98401 and 99576). What was made from such a value says so in its type, and a task
// refuses to await that unless it has been put in a variable.
#pragma once

#include <type_traits>
#include <utility>

namespace comm::detail {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
inline constexpr bool doubles_temporaries = true;
#else
inline constexpr bool doubles_temporaries = false;
#endif

template <class Base>
struct fragile : Base {
  fragile(Base&& made) : Base{std::move(made)} {}
};

template <bool IsFragile, class Base>
using fragile_if = std::conditional_t<IsFragile, fragile<Base>, Base>;

template <class T>
concept function_object = requires {
  &T::operator();
};

/// `Argument` is what a forwarding reference has deduced.
template <class Argument>
inline constexpr bool is_miscompiled = doubles_temporaries && !std::is_trivially_destructible_v<Argument> &&
                                       (std::is_aggregate_v<Argument> || function_object<Argument>);
template <class Base>
inline constexpr bool is_miscompiled<fragile<Base>> = true;

/// A message whose requests are fragile.
template <class Mail>
class [[nodiscard]] fragile_mail : public Mail {
public:
  using Mail::Mail;

  template <class... Arguments>
  auto request(Arguments&&... arguments) && {
    using handle = decltype(std::declval<Mail>().request(std::forward<Arguments>(arguments)...));
    return fragile<handle>{static_cast<Mail&&>(*this).request(std::forward<Arguments>(arguments)...)};
  }
};

template <class Mail, class... Values>
using mail_of = std::conditional_t<(is_miscompiled<Values> || ...), fragile_mail<Mail>, Mail>;

}  // namespace comm::detail
