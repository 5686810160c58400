#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <optional>
#include <span>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// A descriptor in a process of this host.
struct file_location {
  std::int32_t pid = 0;
  std::int32_t fd = 0;
};

/// A mapped, sealed memfd. The kernel frees it with its last user, and the seals keep a peer from shrinking it.
class shared_file {
public:
  shared_file() = default;
  /// Both throw `comm::error`.
  static shared_file create(const char* label, std::size_t size);
  static shared_file open(descriptor fd);
  /// Opens another process's through /proc, which needs no help from that process, and keeps no descriptor. Nothing if
  /// that is not allowed, or if no file with that label is there. The caller checks that it is the one it wants.
  static std::optional<shared_file> open_at(file_location place, std::string_view label);

  [[nodiscard]] std::span<std::byte> memory() const noexcept {
    return {static_cast<std::byte*>(region_.get_address()), region_.get_size()};
  }
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  [[nodiscard]] file_location location() const noexcept;
  /// Closes the descriptor and keeps the mapping.
  void close_descriptor() noexcept { fd_.reset(); }

private:
  explicit shared_file(descriptor fd);

  descriptor fd_;
  boost::interprocess::mapped_region region_;
};

}  // namespace comm::detail
