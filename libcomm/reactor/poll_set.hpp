#pragma once

#include <atomic>
#include <vector>

#include "libcomm/os/epoll_set.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

class descriptor_listener {
public:
  virtual void on_ready(int fd, std::uint32_t events) = 0;

protected:
  ~descriptor_listener() = default;
};

/// The descriptors that a loop sleeps on, with an eventfd for wake-ups from other threads and a timerfd for timers.
class poll_set {
public:
  poll_set();

  /// Readable when any descriptor in the set is ready.
  [[nodiscard]] int fd() const noexcept { return epoll_.fd(); }

  /// Adds `fd` or changes its events. Throws `comm::error`.
  void watch(int fd, std::uint32_t events, descriptor_listener& listener);
  void unwatch(int fd) noexcept;

  /// Wakes the loop. Any thread may call it. `silence` clears the wake-up.
  void ring() noexcept;
  void silence() noexcept;
  /// Makes the set ready at `when` at the latest, on the system's steady clock.
  void set_alarm(time_point when) noexcept;

  /// Calls the listeners of ready descriptors and gives their number.
  std::size_t dispatch() { return collect(nullptr); }
  /// The same, after sleeping until something is ready. `asleep` is cleared before any listener runs.
  std::size_t sleep_and_dispatch(std::atomic<bool>& asleep) { return collect(&asleep); }
  [[nodiscard]] bool any_ready() const noexcept;
  /// Sleeps until a descriptor is ready, without dispatching it. False if `limit` passed first.
  bool sleep(std::chrono::nanoseconds limit) const noexcept;

private:
  std::size_t collect(std::atomic<bool>* asleep);

  epoll_set epoll_;
  descriptor bell_;
  descriptor alarm_;
  time_point alarm_time_ = time_point::max();
  std::vector<descriptor_listener*> listeners_;
};

}  // namespace comm::detail
