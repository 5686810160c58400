#pragma once

#include <comm/buffer.hpp>

namespace comm::detail {

struct buffer_access {
  /// Takes over the one hold that `owner` starts with.
  static buffer make(storage* owner, std::span<std::byte> memory) noexcept { return {owner, memory}; }
  static storage* owner(const buffer& data) noexcept { return data.owner_; }
};

/// For interfaces that carry both directions in one span. The memory is only read.
inline std::span<std::byte> for_reading(std::span<const std::byte> data) noexcept {
  return {const_cast<std::byte*>(data.data()), data.size()};
}

}  // namespace comm::detail
