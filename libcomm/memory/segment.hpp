// The memory behind buffers that are allocated as shared.
#pragma once

#include <bit>
#include <memory>
#include <optional>

#include <comm/buffer.hpp>
#include <comm/region.hpp>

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

/// A guard word holds its region's cookie until that is withdrawn.
/// [guarded] the owner clears it and fences. A reader fences after its loads, and then checks it. A writer checks it
///           first, and the owner waits for the writer's answer to the withdrawal.
using guard_word = std::atomic<std::uint64_t>;

/// Lets the host's other processes map a region that lies in a shared buffer, for as long as this lives.
class segment_exposure {
public:
  /// Null if the memory lies in no shared buffer, or that has no guard word left.
  static std::unique_ptr<segment_exposure> of(std::span<const std::byte> memory);

  segment_exposure(std::shared_ptr<segment> home, guard_word& guard, const mapping_key& key) noexcept
      : home_{std::move(home)}, guard_{guard}, key_{key} {}
  segment_exposure(const segment_exposure&) = delete;
  segment_exposure& operator=(const segment_exposure&) = delete;
  ~segment_exposure();

  [[nodiscard]] const mapping_key& key() const noexcept { return key_; }

private:
  std::shared_ptr<segment> home_;
  guard_word& guard_;
  mapping_key key_;
};

/// Another process's region, as this one sees it.
struct mapped_region {
  /// Nothing if it cannot be mapped here, or has been withdrawn.
  static std::optional<mapped_region> open(const mapping_key& key, std::size_t size);

  [[nodiscard]] bool is_open() const noexcept { return guard->load(std::memory_order_acquire) == cookie; }

  std::shared_ptr<segment> home;
  std::span<std::byte> memory;
  const guard_word* guard = nullptr;
  std::uint64_t cookie = 0;
};

}  // namespace comm::detail
