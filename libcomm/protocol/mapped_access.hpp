// Accesses that need neither frames nor a driver, because the region lies in a shared buffer that this process maps.
#pragma once

#include <unordered_map>

#include <comm/detail/bytes.hpp>

#include "libcomm/memory/segment.hpp"
#include "libcomm/os/fence.hpp"
#include "libcomm/request_state.hpp"

namespace comm::detail {

/// Changes a word of 4 or 8 bytes, and gives its old value. Nothing if it is not aligned.
std::optional<std::uint64_t> apply_update(const atomic_update& update, std::span<std::byte> word) noexcept;

/// False if the region has been withdrawn. The caller has checked the bounds.
inline bool store_to(const mapped_region& target, std::size_t offset, bytes_view data) noexcept {
  if (!target.is_open()) return false;
  copy_bytes(target.memory.data() + offset, data.data(), data.size());
  // The put has landed only once no later load can pass it.
  full_fence();
  return true;
}

inline bool load_from(const mapped_region& source, std::size_t offset, std::span<std::byte> into) noexcept {
  copy_bytes(into.data(), source.memory.data() + offset, into.size());
  full_fence();  // [guarded]
  return source.is_open();
}

/// One peer's regions that this worker has mapped.
class region_mappings {
public:
  /// Maps it on first use. Null if that cannot be done.
  const mapped_region* find(const region& handle) {
    const std::uint64_t cookie = messenger_access::mapping_of(handle).cookie;
    if (cookie == 0) return nullptr;
    return last_ != nullptr && last_->cookie == cookie && last_->memory.size() == handle.size() ? last_
                                                                                                : look_up(handle);
  }
  void forget(std::uint64_t number) {
    last_ = nullptr;
    mapped_.erase(number);
  }
  void clear() noexcept {
    last_ = nullptr;
    mapped_.clear();
  }

private:
  [[gnu::noinline]] const mapped_region* look_up(const region& handle);

  const mapped_region* last_ = nullptr;
  /// By the region's number.
  std::unordered_map<std::uint64_t, mapped_region> mapped_;
  /// The cookies of the latest regions that could not be mapped, since a try costs system calls.
  std::vector<std::uint64_t> refused_;
};

}  // namespace comm::detail
