#pragma once

#include <algorithm>
#include <ctime>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// Says when a run of handlers has had its time. Reading the clock costs a fifth of a short handler, so it is read
/// less often while handlers are short. The coarse clock is nearly free, and catches one that is suddenly long.
class time_slice {
public:
  explicit time_slice(const time_source& time) noexcept : time_{time}, is_real_{time.is_real()} {}

  /// The slice counts from the last reading, so it may be shorter than it should, but never longer.
  void begin() noexcept {
    start_ = last_reading_;
    handlers_left_ = most_handlers;
  }
  /// The present handler is the last.
  void end() noexcept { handlers_left_ = 0; }
  [[nodiscard]] bool has_ended() const noexcept { return handlers_left_ <= 0; }
  /// Call when `handlers` have run and there is more to do. Once true, it stays so until `begin`.
  [[nodiscard]] bool is_over(int handlers = 1) noexcept {
    if ((handlers_left_ -= handlers) <= 0) return true;
    if ((until_reading_ -= handlers) > 0 && !has_ticked()) return false;
    return check_clock();
  }
  /// How many handlers may run before the next `is_over`, for a caller that cannot ask after each.
  [[nodiscard]] int stride() const noexcept { return stride_; }

  time_point read_clock() noexcept { return last_reading_ = time_.now(); }
  [[nodiscard]] time_point last_reading() const noexcept { return last_reading_; }
  /// True once for each tick of the kernel's coarse clock, which is every 1 to 10 ms.
  [[nodiscard]] bool has_ticked() noexcept {
    timespec coarse{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    const long tick = coarse.tv_nsec ^ coarse.tv_sec;
    return std::exchange(last_tick_, tick) != tick;
  }

private:
  static constexpr std::chrono::microseconds length{100};
  /// A simulation's clock stands still in handlers, so their number is bounded too.
  static constexpr int most_handlers = 512;
  static constexpr int longest_stride = 32;

  [[gnu::noinline]] bool check_clock() noexcept {
    const time_point before = last_reading_;
    const bool were_short = read_clock() - before < length / 8 && is_real_;
    until_reading_ = stride_ = were_short ? std::min(2 * stride_, longest_stride) : 1;
    if (last_reading_ - start_ >= length) handlers_left_ = 0;
    return handlers_left_ == 0;
  }

  const time_source& time_;
  bool is_real_;
  int handlers_left_ = most_handlers;
  int stride_ = 1;
  int until_reading_ = 1;
  long last_tick_ = 0;
  time_point start_;
  time_point last_reading_;
};

}  // namespace comm::detail
