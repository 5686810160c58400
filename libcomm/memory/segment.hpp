// The memory behind buffers that are allocated as shared.
#pragma once

#include <bit>
#include <memory>

#include <comm/buffer.hpp>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

inline constexpr std::size_t page_size = 4096;

constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
  return (value + unit - 1) / unit * unit;
}

/// Rounds up by at most an eighth, so that similar sizes can reuse each other's memory.
constexpr std::size_t size_class(std::size_t size) noexcept {
  return round_up(size, std::max(page_size, std::bit_floor(size) / 8));
}

/// One process's view of a memfd whose first page counts the holders in all processes.
class segment;

buffer allocate_shared(std::size_t size);

/// A shared buffer as it is described to a peer.
struct segment_part {
  /// The same in every process.
  std::uint64_t id;
  int fd;
  std::size_t capacity;
  std::size_t offset;
};

/// Adds a holder, on behalf of the peer that `data` is sent to.
segment_part lend_shared(const buffer& data);

/// Throws `comm::error` if `fd` is not a segment.
std::shared_ptr<segment> open_segment(descriptor fd);

/// Adopts the reference that `lend_shared` added. Throws `comm::error` if the range is outside the segment.
buffer borrow_shared(std::shared_ptr<segment> from, std::size_t offset, std::size_t size);

}  // namespace comm::detail
