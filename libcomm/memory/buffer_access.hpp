#pragma once

#include <comm/buffer.hpp>

namespace comm::detail {

/// Casts away const, for interfaces that use one span type for both directions. The memory must only be read.
inline std::span<std::byte> for_reading(std::span<const std::byte> data) noexcept {
  return {const_cast<std::byte*>(data.data()), data.size()};
}

}  // namespace comm::detail
