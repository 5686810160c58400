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
    auto* block = spare.first;
    if (block == nullptr) [[unlikely]]
      return ::operator new(size);
    ++spare.room;
    spare.first = block->next;
    return block;
  }

  static void operator delete(void* memory) noexcept {
    if (spare.room == 0) [[unlikely]]
      return release(memory);
    --spare.room;
    spare.first = new (memory) free_block{spare.first};
  }

private:
  struct free_block {
    free_block* next;
  };
  struct free_list {
    free_block* first;
    std::size_t room;
  };
  /// A thread's list has room only while this lives.
  struct keeper {
    keeper() noexcept { spare.room = 512; }
    ~keeper() {
      while (auto* block = spare.first) {
        spare.first = block->next;
        ::operator delete(block);
      }
      spare.room = 0;
    }
  };

  [[gnu::noinline]] static void release(void* memory) noexcept {
    thread_local const keeper until_thread_exit;
    ::operator delete(memory);
  }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local free_list spare{};
#else
  static void* operator new(std::size_t size) {
    return ::operator new(size);
  }
  static void operator delete(void* memory) noexcept {
    ::operator delete(memory);
  }
#endif
};

}  // namespace comm::detail
