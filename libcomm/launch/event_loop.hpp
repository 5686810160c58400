#pragma once

#include "libcomm/reactor/poll_set.hpp"

namespace comm::detail::launcher {

/// The launcher's descriptors and timers. A listener may be called when its descriptor has nothing to do.
struct event_loop {
  void after(std::chrono::nanoseconds delay, std::function<void()> action) {
    timers.add(detail::after(std::chrono::steady_clock::now(), delay), std::move(action));
  }

  /// Sleeps until there is an event. Calls listeners in the order their descriptors became ready, then due timers.
  void run_once() {
    descriptors.set_alarm(timers.next());
    std::atomic<bool> asleep{true};
    descriptors.sleep_and_dispatch(asleep);
    timers.fire(std::chrono::steady_clock::now());
  }

  poll_set descriptors;
  timer_queue timers;
};

}  // namespace comm::detail::launcher
