// Memory for what is made anew for each operation or task.
#pragma once

#include <cstddef>
#include <map>

namespace comm::detail {

/// From a free list of the calling thread, up to a few KiB. Any thread may free it.
[[nodiscard]] void* allocate_block(std::size_t size);
void free_block(void* memory, std::size_t size) noexcept;

/// For the nodes of a container whose entries come and go with each request.
template <class T>
struct block_allocator {
  using value_type = T;

  block_allocator() noexcept = default;
  template <class Other>
  block_allocator(block_allocator<Other> /*other*/) noexcept {}

  // NOLINTBEGIN(bugprone-sizeof-expression): a hash table's buckets are pointers
  [[nodiscard]] T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) noexcept { free_block(memory, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const block_allocator&) const noexcept = default;
};

template <class Key, class Value>
using block_map = std::map<Key, Value, std::less<>, block_allocator<std::pair<const Key, Value>>>;

}  // namespace comm::detail
