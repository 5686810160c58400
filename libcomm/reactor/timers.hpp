#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <functional>
#include <typeinfo>
#include <utility>

#include <comm/detail/small_blocks.hpp>

namespace comm::detail {

using time_point = std::chrono::steady_clock::time_point;

/// The time of a loop. Tests pass in one that they move themselves.
class time_source {
public:
  time_source() = default;
  time_source(const time_source&) = delete;
  time_source& operator=(const time_source&) = delete;
  virtual ~time_source() = default;

  [[nodiscard]] virtual time_point now() const noexcept { return std::chrono::steady_clock::now(); }
  [[nodiscard]] bool is_real() const noexcept { return typeid(*this) == typeid(time_source); }
};

struct timer_id {
  time_point when{};
  std::uint64_t number = 0;

  explicit operator bool() const noexcept { return number != 0; }
  friend auto operator<=>(const timer_id&, const timer_id&) = default;
};

class timer_queue {
public:
  timer_id add(time_point when, std::function<void()> action) {
    const timer_id id{when, ++last_};
    pending_.emplace(id, std::move(action));
    return id;
  }

  /// Harmless for one that has fired.
  void cancel(timer_id& id) {
    // The action dies last, because what it holds may cancel other timers.
    if (id) const auto removed = pending_.extract(std::exchange(id, {}));
  }

  [[nodiscard]] time_point next() const noexcept {
    return pending_.empty() ? time_point::max() : pending_.begin()->first.when;
  }

  /// Runs those that are due, but none that they add.
  std::size_t fire(time_point now) {
    std::size_t fired = 0;
    for (const auto newest = last_; next() <= now && pending_.begin()->first.number <= newest; ++fired)
      pending_.extract(pending_.begin()).mapped()();
    return fired;
  }

  void clear() {
    while (!pending_.empty()) const auto removed = pending_.extract(pending_.begin());
  }

private:
  block_map<timer_id, std::function<void()>> pending_;
  std::uint64_t last_ = 0;
};

/// `start + span`, or the end of time if that would overflow.
inline time_point after(time_point start, std::chrono::nanoseconds span) noexcept {
  return span < time_point::max() - start ? start + span : time_point::max();
}

/// CAF adds a delay to the present without a check. A sum that has overflowed lies centuries back, and means never.
inline time_point unwrapped(time_point when) noexcept {
  return when != time_point::min() && when < time_point{-std::chrono::years{100}} ? time_point::max() : when;
}

}  // namespace comm::detail
