// The launcher's event loop.
#pragma once

#include <sys/epoll.h>

#include <functional>
#include <map>
#include <unordered_map>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail::launcher {

class poller {
public:
  using action = std::function<void()>;

  poller();

  /// Replaces any earlier watch of `fd`. `ready` may be called when there is nothing to do.
  void watch(int fd, std::uint32_t events, action ready);
  /// Must come before `fd` is closed. Harmless if it is not watched.
  void forget(int fd) noexcept;
  void after(std::chrono::nanoseconds delay, action due);

  /// Waits, then acts on descriptors in the order in which they became ready, and on the timers that are due.
  void turn();

private:
  descriptor epoll_;
  std::unordered_map<int, action> watches_;
  std::multimap<deadline, action> timers_;
};

}  // namespace comm::detail::launcher
