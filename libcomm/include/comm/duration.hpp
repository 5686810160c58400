// Timeouts, delays and intervals.
#pragma once

#include <chrono>

#include <comm/status.hpp>

namespace comm {

/// The unit of all timeouts and delays.
using duration = std::chrono::nanoseconds;

/// A `duration` made from any `std::chrono::duration`. What is too long for it saturates, where the standard conversion
/// overflows: `hours::max()` and infinity give `duration::max()`, which means never. Throws `comm::error` for a NaN.
struct any_duration : duration {
  constexpr any_duration() noexcept : any_duration{zero()} {}
  /// Keeps it as it is.
  constexpr any_duration(comm::duration time) noexcept : comm::duration{time} {}
  /// Rounds to the nearest nanosecond.
  template <class Rep, class Period>
  constexpr any_duration(std::chrono::duration<Rep, Period> time)
      : any_duration{nearest(std::chrono::duration<long double, std::nano>{time}.count())} {}

private:
  static constexpr comm::duration nearest(long double nanoseconds) {
    if (nanoseconds >= static_cast<long double>(max().count())) return max();
    if (nanoseconds <= static_cast<long double>(min().count())) return min();
    if (nanoseconds != nanoseconds)  // NOLINT(misc-redundant-expression): a NaN
      throw error{errc::invalid_argument, "a timeout or a delay cannot be NaN"};
    return comm::duration{static_cast<rep>(nanoseconds + (nanoseconds < 0 ? -0.5L : 0.5L))};
  }
};

namespace detail {

/// As good as never, but it can still be added to the time of day.
inline constexpr duration longest_delay = std::chrono::years{100};

/// For code that adds a time to a clock's reading without a check, as CAF does.
constexpr duration bounded(any_duration time) noexcept {
  return time < duration{} ? duration{} : time < longest_delay ? duration{time} : longest_delay;
}

}  // namespace detail
}  // namespace comm
