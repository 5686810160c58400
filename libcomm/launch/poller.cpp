#include "libcomm/launch/poller.hpp"

#include <array>

namespace comm::detail::launcher {

poller::poller() : epoll_{checked_descriptor(::epoll_create1(EPOLL_CLOEXEC), "make an epoll descriptor")} {}

void poller::watch(int fd, std::uint32_t events, action ready) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (::epoll_ctl(epoll_.get(), watches_.contains(fd) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) != 0)
    system_failure("watch a descriptor").check();
  watches_[fd] = std::move(ready);
}

void poller::forget(int fd) noexcept {
  if (watches_.erase(fd) != 0) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void poller::after(std::chrono::nanoseconds delay, action due) {
  timers_.emplace(deadline_in(delay), std::move(due));
}

void poller::turn() {
  std::array<epoll_event, 256> events;
  const int patience = timers_.empty() ? -1 : milliseconds_until(timers_.begin()->first);
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), patience);
  for (int i = 0; i < count; ++i) {
    const auto found = watches_.find(int{events[i].data.fd});
    if (found == watches_.end()) continue;
    const action ready = found->second;  // A copy, since it may end its own watch.
    ready();
  }
  while (!timers_.empty() && milliseconds_until(timers_.begin()->first) == 0)
    timers_.extract(timers_.begin()).mapped()();
}

}  // namespace comm::detail::launcher
