#pragma once

#include <cstddef>
#include <new>

namespace comm::detail {

/// A base that gives `T` a per-thread free list. malloc's own holds only seven blocks, and a window of messages
/// needs more.
template <class T>
struct recycled {
#ifndef __SANITIZE_ADDRESS__
  static void* operator new(std::size_t size) {
    if (spare.first == nullptr) return ::operator new(size);
    --spare.count;
    auto* block = spare.first;
    spare.first = block->next;
    return block;
  }

  static void operator delete(void* memory) noexcept {
    if (spare.count == 0) thread_local const sweeper at_thread_exit;
    if (spare.count >= most) return ::operator delete(memory);
    ++spare.count;
    spare.first = new (memory) free_block{spare.first};
  }

private:
  static constexpr std::size_t most = 512;

  struct free_block {
    free_block* next;
  };
  struct free_list {
    free_block* first;
    std::size_t count;
  };
  struct sweeper {
    ~sweeper() {
      while (auto* block = spare.first) {
        spare.first = block->next;
        ::operator delete(block);
      }
      spare.count = most;
    }
  };

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local free_list spare{};
#endif
};

}  // namespace comm::detail
