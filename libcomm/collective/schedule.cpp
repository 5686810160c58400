#include "libcomm/collective/schedule.hpp"

#include <memory>
#include <numeric>

namespace comm::detail {

std::byte* schedule::scratch(std::size_t size) {
  std::size_t room = (size + strictest_alignment - 1) / strictest_alignment * strictest_alignment;
  if (room <= small_scratch_.size() - small_used_)
    return small_scratch_.data() + std::exchange(small_used_, small_used_ + room);
  room += strictest_alignment;
  void* start = large_scratch_.emplace_back(room).writable().data();
  return static_cast<std::byte*>(std::align(strictest_alignment, size, start, room));
}

void schedule::clear() noexcept {
  steps_.clear();
  large_scratch_.clear();
  small_used_ = 0;
}

partition::partition(std::size_t total, int parts, std::size_t element_size) noexcept
    : element_size_{element_size}, least_{total / parts}, longer_{total % parts} {}

partition::partition(std::span<const std::size_t> counts, std::size_t element_size, schedule& steps)
    : element_size_{element_size} {
  auto* starts = reinterpret_cast<std::size_t*>(steps.scratch(counts.size_bytes() + sizeof(std::size_t)));
  starts[0] = 0;
  std::partial_sum(counts.begin(), counts.end(), starts + 1);
  starts_ = starts;
}

}  // namespace comm::detail
