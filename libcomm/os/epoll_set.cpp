#include "libcomm/os/epoll_set.hpp"

#include <string>

namespace comm::detail {

epoll_set::epoll_set(std::string_view action) : fd_{checked_descriptor(::epoll_create1(EPOLL_CLOEXEC), action)} {}

status epoll_set::control(int operation, int fd, epoll_event event, std::string_view action) {
  if (::epoll_ctl(fd_.get(), operation, fd, &event) == 0) return {};
  const int number = errno;
  return action.empty() ? system_failure("watch descriptor " + std::to_string(fd), number)
                        : system_failure(action, number);
}

void epoll_set::remove(int fd) noexcept {
  ::epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

std::span<epoll_event> epoll_set::wait(std::span<epoll_event> buffer, wait_mode mode) const noexcept {
  const int timeout = mode == wait_mode::block ? -1 : 0;
  const int count = ::epoll_wait(fd_.get(), buffer.data(), static_cast<int>(buffer.size()), timeout);
  return buffer.first(count > 0 ? static_cast<std::size_t>(count) : 0);
}

}  // namespace comm::detail
