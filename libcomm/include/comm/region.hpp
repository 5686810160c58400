// Memory that peers may access. See docs/tags-and-memory.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace comm {
namespace detail {

struct messenger_access;

/// Where a process of the same host finds a region that lies in a shared buffer.
struct mapping_key {
  std::int32_t pid = 0;
  std::int32_t fd = 0;
  std::uint64_t offset = 0;
  /// A word of the buffer's header holds `cookie` while the region is exposed. 0 for a region that has no such key.
  std::uint64_t cookie = 0;
  std::uint64_t guard = 0;

  friend bool operator==(const mapping_key&, const mapping_key&) = default;
};

}  // namespace detail

/// What peers may do with exposed memory.
enum class permission : std::uint8_t { read_only, writable };

/// The handle of exposed memory. It is plain bytes: send it in any message, to any peer.
class region {
public:
  /// In bytes.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Whether it takes puts and atomics.
  [[nodiscard]] bool writable() const noexcept { return writable_ != 0; }

  friend bool operator==(const region&, const region&) = default;

private:
  friend struct detail::messenger_access;

  std::uint64_t owner_ = 0;
  std::uint64_t number_ = 0;
  std::uint64_t size_ = 0;
  std::uint32_t writable_ = 0;
  std::array<std::uint16_t, 2> drivers_{};
  detail::mapping_key mapping_;
  std::array<std::array<std::uint64_t, 4>, 2> keys_{};
};

}  // namespace comm
