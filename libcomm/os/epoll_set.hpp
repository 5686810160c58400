#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// Owns an epoll instance. A failure reads "cannot <action>: <reason>", with the code that `system_failure` gives.
class epoll_set {
public:
  enum class wait_mode { poll, block };

  epoll_set() : epoll_set{"create an epoll set"} {}
  /// Throws `comm::error`.
  explicit epoll_set(std::string_view action);

  /// Readable while a descriptor in the set is ready. Negative after `close`.
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  void close() noexcept { fd_.reset(); }

  /// Each event of `fd` carries `data`. The default `action` is "watch descriptor <fd>".
  /// Gives `errc::refused` (EPERM) if `fd` cannot be polled, as with a regular file or a directory.
  [[nodiscard]] status add(int fd, std::uint32_t events, epoll_data_t data = {}, std::string_view action = {}) {
    return control(EPOLL_CTL_ADD, fd, {events, data}, action);
  }
  [[nodiscard]] status modify(int fd, std::uint32_t events, epoll_data_t data = {}, std::string_view action = {}) {
    return control(EPOLL_CTL_MOD, fd, {events, data}, action);
  }
  /// Does nothing if `fd` is not in the set.
  void remove(int fd) noexcept;

  /// Gives the part of `buffer` that it filled with events. That is empty if a signal interrupts the wait.
  std::span<epoll_event> wait(std::span<epoll_event> buffer, wait_mode mode) const noexcept;

private:
  status control(int operation, int fd, epoll_event event, std::string_view action);

  descriptor fd_;
};

}  // namespace comm::detail
