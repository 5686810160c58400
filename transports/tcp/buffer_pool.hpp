#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace comm::detail::tcp {

/// 1 MiB of data and room for a header. On loopback, writes of a quarter of this were up to a third slower.
inline constexpr std::size_t max_frame = (std::size_t{1} << 20) + 256;
using frame_length = std::uint32_t;
inline constexpr std::size_t cache_line = 64;

/// Lends buffers to the streams that have pending bytes, so that an idle one holds none.
class buffer_pool {
public:
  /// Frames start only within this part of a buffer, so that each can be completed where it is.
  static constexpr std::size_t window = std::size_t{128} << 10;
  /// The kernel copies from the start of a page. Some AMD CPUs copy twenty times slower if the target lies 1 to 31
  /// bytes further into its page, which is where malloc would put it.
  struct alignas(4096) storage : std::array<std::byte, window + cache_line + max_frame + 2 * sizeof(frame_length)> {};

  struct buffer {
    std::unique_ptr<storage> memory;
    std::size_t begin = 0;
    std::size_t end = 0;

    [[nodiscard]] std::byte* at(std::size_t offset) const noexcept { return memory->data() + offset; }
    [[nodiscard]] std::size_t size() const noexcept { return end - begin; }
  };

  void fill(buffer& target);
  void take_back(buffer& source);

private:
  std::vector<std::unique_ptr<storage>> spare_;
};

}  // namespace comm::detail::tcp
