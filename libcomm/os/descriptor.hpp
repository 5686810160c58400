#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

#include <comm/status.hpp>

namespace comm::detail {

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() noexcept = default;
  explicit descriptor(int fd) noexcept : fd_{fd} {}
  descriptor(descriptor&& other) noexcept : fd_{other.release()} {}
  descriptor& operator=(descriptor&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~descriptor() { reset(); }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  int release() noexcept { return std::exchange(fd_, -1); }
  void reset(int fd = -1) noexcept {
    if (const int old = std::exchange(fd_, fd); old >= 0) ::close(old);
  }

private:
  int fd_ = -1;
};

/// "cannot <action>: <reason>", which names the limit when one was hit.
status system_failure(std::string_view action, int number = errno);

/// Owns the result of a call that makes a descriptor, or throws its failure.
descriptor checked_descriptor(int fd, std::string_view action);

}  // namespace comm::detail
