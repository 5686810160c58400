#pragma once

#include <comm/buffer.hpp>

namespace comm::detail {

struct buffer_access {
  /// Adopts the initial reference of `owner`.
  static buffer make(storage* owner, std::span<std::byte> memory) noexcept { return {owner, memory}; }
  static storage* owner(const buffer& data) noexcept { return data.owner_; }
};

/// Casts away const, for interfaces that use one span type for both directions. The memory must only be read.
inline std::span<std::byte> for_reading(std::span<const std::byte> data) noexcept {
  return {const_cast<std::byte*>(data.data()), data.size()};
}

}  // namespace comm::detail
