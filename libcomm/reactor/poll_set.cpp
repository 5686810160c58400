#include "libcomm/reactor/poll_set.hpp"

#include <poll.h>
#include <sys/epoll.h>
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
    : epoll_{checked_descriptor(::epoll_create1(EPOLL_CLOEXEC), "create an epoll set")},
      bell_{checked_descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")},
      alarm_{checked_descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer")} {
  control(EPOLL_CTL_ADD, bell_.get(), EPOLLIN);
  control(EPOLL_CTL_ADD, alarm_.get(), EPOLLIN);
}

void poll_set::control(int operation, int fd, std::uint32_t events) {
  epoll_event event{events, {.fd = fd}};
  if (::epoll_ctl(epoll_.get(), operation, fd, &event) != 0)
    system_failure("watch descriptor " + std::to_string(fd)).check();
}

void poll_set::watch(int fd, std::uint32_t events, descriptor_listener& listener) {
  const auto index = static_cast<std::size_t>(fd);
  control(index < listeners_.size() && listeners_[index] != nullptr ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, events);
  if (index >= listeners_.size()) listeners_.resize(index + 1);
  listeners_[index] = &listener;
}

void poll_set::unwatch(int fd) noexcept {
  const auto index = static_cast<std::size_t>(fd);
  if (index < listeners_.size() && std::exchange(listeners_[index], nullptr) != nullptr)
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void poll_set::ring() noexcept {
  ::eventfd_write(bell_.get(), 1);
}

void poll_set::silence() noexcept {
  eventfd_t rings = 0;
  ::eventfd_read(bell_.get(), &rings);
}

void poll_set::set_alarm(time_point when) noexcept {
  // An alarm that is too early costs one wake-up; moving it before every sleep would cost a system call each time.
  if (when >= alarm_time_) return;
  alarm_time_ = when;
  const itimerspec due{{}, to_timespec(when.time_since_epoch())};
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &due, nullptr);
}

std::size_t poll_set::collect(std::atomic<bool>* asleep) {
  std::array<epoll_event, 64> ready;  // NOLINT(*-member-init): the kernel fills it
  const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), asleep != nullptr ? -1 : 0);
  if (asleep != nullptr) asleep->store(false, std::memory_order_relaxed);
  std::size_t handled = 0;
  for (int i = 0; i < count; ++i) {
    const int fd = ready[i].data.fd;
    if (fd == bell_.get()) {
      silence();
    } else if (fd == alarm_.get()) {
      std::uint64_t expirations = 0;
      if (::read(fd, &expirations, sizeof expirations) > 0) alarm_time_ = time_point::max();
    } else if (auto* listener = listeners_[fd]) {
      listener->on_ready(fd, ready[i].events);
      ++handled;
    }
  }
  return handled;
}

bool poll_set::any_ready() const noexcept {
  epoll_event event{};
  return ::epoll_wait(epoll_.get(), &event, 1, 0) > 0;
}

bool poll_set::sleep(std::chrono::nanoseconds limit) const noexcept {
  pollfd set{epoll_.get(), POLLIN, 0};
  const timespec time = to_timespec(limit);
  return ::ppoll(&set, 1, limit == std::chrono::nanoseconds::max() ? nullptr : &time, nullptr) != 0;
}

}  // namespace comm::detail
