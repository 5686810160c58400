#include <comm/buffer.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <new>
#include <vector>

#include <comm/detail/bytes.hpp>

#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/memory/segment.hpp"

namespace comm {
namespace {

using namespace detail;

constexpr int huge_page_bits = 21;
constexpr std::size_t huge_page = std::size_t{1} << huge_page_bits;
/// Names the size, because the host's default may be larger, and munmap takes only whole pages.
constexpr int huge_page_flags = MAP_HUGETLB | huge_page_bits << MAP_HUGE_SHIFT;
constexpr std::size_t largest_buffer = std::size_t{1} << 46;

[[noreturn]] void out_of_memory(std::size_t size) {
  throw error{errc::exhausted, "cannot allocate " + std::to_string(size) + " bytes: out of memory"};
}

/// Caches large blocks. malloc would return them to the kernel, and each reuse would fault the pages in again.
class block_pool {
public:
  static constexpr std::size_t smallest = std::size_t{32} << 10;

  static block_pool& instance() {
    static auto* pool = new block_pool;  // never destroyed: buffers may outlive main
    return *pool;
  }

  void* take(std::size_t capacity) {
    {
      const std::lock_guard lock{mutex_};
      const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](auto& b) { return b.capacity == capacity; });
      if (found != idle_.rend()) {
        void* memory = found->memory;
        bytes_ -= capacity;
        idle_.erase(std::next(found).base());
        return memory;
      }
    }
    return std::aligned_alloc(page_size, capacity);
  }

  void give(void* memory, std::size_t capacity) {
    if (capacity > most_bytes) return std::free(memory);
    const std::lock_guard lock{mutex_};
    while (bytes_ + capacity > most_bytes || idle_.size() == most_blocks) {
      bytes_ -= idle_.front().capacity;
      std::free(idle_.front().memory);
      idle_.erase(idle_.begin());
    }
    idle_.push_back({memory, capacity});
    bytes_ += capacity;
  }

private:
  static constexpr std::size_t most_bytes = std::size_t{64} << 20;
  static constexpr std::size_t most_blocks = 256;

  struct block {
    void* memory;
    std::size_t capacity;
  };

  std::mutex mutex_;
  std::vector<block> idle_;
  std::size_t bytes_ = 0;
};

struct pooled_storage final : storage {
  pooled_storage(void* block, std::size_t bytes) : memory{block}, capacity{bytes} {}
  ~pooled_storage() override { block_pool::instance().give(memory, capacity); }

  void* memory;
  std::size_t capacity;
};

/// Storage whose data follows it in the same allocation.
struct alignas(std::max_align_t) inline_storage final : storage {
  static void* operator new(std::size_t, void* place) noexcept { return place; }
  static void operator delete(void* memory) noexcept { std::free(memory); }  // NOLINT(misc-new-delete-overloads)
};

struct mapped_storage final : storage {
  mapped_storage(memory_kind how, void* start, std::size_t bytes) : storage{how}, memory{start}, length{bytes} {}
  ~mapped_storage() override { ::munmap(memory, length); }

  void* memory;
  std::size_t length;
};

buffer from_heap(std::size_t size) {
  if (size < block_pool::smallest) {
    void* memory = std::malloc(sizeof(inline_storage) + size);
    if (memory == nullptr) out_of_memory(size);
    auto* owner = new (memory) inline_storage;
    return buffer_access::make(owner, {reinterpret_cast<std::byte*>(owner + 1), size});
  }
  const std::size_t capacity = size_class(size);
  void* memory = block_pool::instance().take(capacity);
  if (memory == nullptr) out_of_memory(size);
  return buffer_access::make(new pooled_storage{memory, capacity}, {static_cast<std::byte*>(memory), size});
}

bool transparent_huge_pages_enabled() {
  std::string modes;
  std::getline(std::ifstream{"/sys/kernel/mm/transparent_hugepage/enabled"}, modes);
  return !modes.empty() && modes.find("[never]") == std::string::npos;
}

buffer from_mapping(std::size_t size, memory_kind kind) {
  const bool transparent = kind == memory_kind::transparent_huge_pages;
  if (transparent && !transparent_huge_pages_enabled())
    throw error{errc::refused, "transparent huge pages are switched off"};
  const std::size_t unit = kind == memory_kind::mmap ? page_size : huge_page;
  const std::size_t length = round_up(size, unit) + (transparent ? unit : 0);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (kind == memory_kind::huge_pages ? huge_page_flags : 0);
  void* memory = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) system_failure(kind == memory_kind::huge_pages ? "map huge pages" : "map memory").check();
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  auto* start = static_cast<std::byte*>(memory) + (round_up(address, transparent ? unit : 1) - address);
  auto result = buffer_access::make(new mapped_storage{kind, memory, length}, {start, size});
  if (transparent && ::madvise(memory, length, MADV_HUGEPAGE) != 0)
    system_failure("ask for transparent huge pages").check();
  return result;
}

buffer allocate(std::size_t size, memory_kind kind) {
  if (size == 0) return {};
  if (size > largest_buffer) out_of_memory(size);
  if (kind == memory_kind::heap) return from_heap(size);
  return kind == memory_kind::shared ? allocate_shared(size) : from_mapping(size, kind);
}

}  // namespace

void detail::storage::drop() noexcept {
  if (holders_.load(std::memory_order_acquire) == 1 || holders_.fetch_sub(1, std::memory_order_acq_rel) == 1)
    delete this;  // [let go]
}

buffer::buffer(std::size_t size) : buffer{allocate(size, memory_kind::heap)} {}

buffer::buffer(std::size_t size, std::span<const memory_kind> methods) {
  if (methods.empty()) throw error{errc::invalid_argument, "a buffer needs at least one way to allocate it"};
  std::string reasons;
  for (const auto method : methods) {
    try {
      *this = allocate(size, method);
      return;
    } catch (const error& problem) {
      reasons += (reasons.empty() ? "" : "; ") + std::string{problem.what()};
    }
  }
  throw error{errc::exhausted, "no method gave " + std::to_string(size) + " bytes: " + reasons};
}

buffer buffer::copy_bytes(std::span<const std::byte> from) {
  buffer result{from.size()};
  detail::copy_bytes(result.bytes_.data(), from.data(), from.size());
  return result;
}

void buffer::unshare() {
  buffer own{size(), {kind(), memory_kind::heap}};
  detail::copy_bytes(own.bytes_.data(), data(), size());
  *this = std::move(own);
}

buffer buffer::slice(std::size_t offset, std::size_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset)
    throw error{errc::out_of_bounds, "cannot slice " + std::to_string(size) + " bytes at " + std::to_string(offset) +
                                         " from a buffer of " + std::to_string(bytes_.size())};
  buffer part = *this;
  part.bytes_ = bytes_.subspan(offset, size);
  return part;
}

}  // namespace comm
