#include "libcomm/reactor/poll_set.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>

namespace comm::detail {
namespace {

/// Never zero, which would disarm a timer.
timespec to_timespec(std::chrono::nanoseconds time) noexcept {
  const auto ticks = std::max<std::int64_t>(time.count(), 1);
  return {ticks / 1'000'000'000, ticks % 1'000'000'000};
}

}  // namespace

poll_set::poll_set()
    : bell_{checked_descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")},
      alarm_{checked_descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer")} {
  for (const int fd : {bell_.get(), alarm_.get()}) epoll_.add(fd, EPOLLIN, {.fd = fd}).check();
}

void poll_set::watch(int fd, std::uint32_t events, descriptor_listener& listener) {
  const auto index = static_cast<std::size_t>(fd);
  const bool watched = index < listeners_.size() && listeners_[index] != nullptr;
  (watched ? epoll_.modify(fd, events, {.fd = fd}) : epoll_.add(fd, events, {.fd = fd})).check();
  if (index >= listeners_.size()) listeners_.resize(index + 1);
  listeners_[index] = &listener;
}

void poll_set::unwatch(int fd) noexcept {
  const auto index = static_cast<std::size_t>(fd);
  if (index < listeners_.size() && std::exchange(listeners_[index], nullptr) != nullptr) epoll_.remove(fd);
}

void poll_set::ring() noexcept {
  ::eventfd_write(bell_.get(), 1);
}

void poll_set::silence() noexcept {
  eventfd_t rings = 0;
  ::eventfd_read(bell_.get(), &rings);
}

void poll_set::set_alarm(time_point when) noexcept {
  // Keep an earlier alarm. It costs one spurious wake-up, while resetting it costs a system call before every sleep.
  if (when >= alarm_time_) return;
  alarm_time_ = when;
  const itimerspec due{{}, to_timespec(when.time_since_epoch())};
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &due, nullptr);
}

std::size_t poll_set::collect(std::atomic<bool>* asleep) {
  std::array<epoll_event, 64> buffer;  // NOLINT(*-member-init): the kernel fills it
  const auto ready = epoll_.wait(buffer, asleep != nullptr ? epoll_set::wait_mode::block : epoll_set::wait_mode::poll);
  if (asleep != nullptr) asleep->store(false, std::memory_order_relaxed);
  std::size_t handled = 0;
  for (const epoll_event& event : ready) {
    const int fd = event.data.fd;
    if (fd == bell_.get()) {
      silence();
    } else if (fd == alarm_.get()) {
      std::uint64_t expirations = 0;
      if (::read(fd, &expirations, sizeof expirations) > 0) alarm_time_ = time_point::max();
    } else if (auto* listener = listeners_[fd]) {
      listener->on_ready(fd, event.events);
      ++handled;
    }
  }
  return handled;
}

bool poll_set::any_ready() const noexcept {
  std::array<epoll_event, 1> buffer{};
  return !epoll_.wait(buffer, epoll_set::wait_mode::poll).empty();
}

bool poll_set::sleep(std::chrono::nanoseconds limit) const noexcept {
  pollfd set{epoll_.fd(), POLLIN, 0};
  const timespec time = to_timespec(limit);
  return ::ppoll(&set, 1, limit == std::chrono::nanoseconds::max() ? nullptr : &time, nullptr) != 0;
}

}  // namespace comm::detail
