#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <span>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// A mapped, sealed memfd. The kernel frees it with its last user, and the seals keep a peer from shrinking it.
class shared_file {
public:
  shared_file() = default;
  /// Both throw `comm::error`.
  static shared_file create(const char* label, std::size_t size);
  static shared_file open(descriptor fd);

  [[nodiscard]] std::span<std::byte> memory() const noexcept {
    return {static_cast<std::byte*>(region_.get_address()), region_.get_size()};
  }
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  /// Closes the descriptor and keeps the mapping.
  void close_descriptor() noexcept { fd_.reset(); }

private:
  explicit shared_file(descriptor fd);

  descriptor fd_;
  boost::interprocess::mapped_region region_;
};

}  // namespace comm::detail
