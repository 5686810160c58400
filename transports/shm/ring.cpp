#include "transports/shm/ring.hpp"

#include <sys/mman.h>

#include <memory>

namespace comm::detail::shm {
namespace {

/// Frees the whole pages of a range, for both processes. They read as zeros afterwards.
void free_pages(void* start, void* end) noexcept {
  const auto page = static_cast<std::size_t>(::getpagesize());
  auto size = static_cast<std::size_t>(static_cast<std::byte*>(end) - static_cast<std::byte*>(start));
  if (std::align(page, page, start, size) != nullptr) ::madvise(start, size / page * page, MADV_REMOVE);
}

}  // namespace

std::size_t ring_writer::shrink_if_empty() noexcept {
  const std::size_t freed = window_ - least_capacity;
  if (freed == 0) return 0;
  load_consumed();
  if (slots_consumed_ != slot_position_ || data_consumed_ != data_position_) return 0;
  set_least_window();
  free_pages(slots_ + slot_window_, slots_ + slot_count_);
  free_pages(data_ + window_, data_ + capacity_);
  return freed;
}

}  // namespace comm::detail::shm
