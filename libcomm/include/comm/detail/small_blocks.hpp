// Memory for what is made anew for each operation or task.
#pragma once

#include <cstddef>

namespace comm::detail {

/// From a free list of the calling thread, up to a few KiB. Any thread may free it.
[[nodiscard]] void* allocate_block(std::size_t size);
void free_block(void* memory, std::size_t size) noexcept;

}  // namespace comm::detail
