#pragma once

#include <malloc.h>

#include <cstdint>

namespace comm::test {

/// The bytes that malloc has handed out. It gives 0 under a sanitizer, which has an allocator of its own.
inline std::int64_t heap_in_use() {
  const auto info = ::mallinfo2();
  return static_cast<std::int64_t>(info.uordblks + info.hblkhd);
}

}  // namespace comm::test
