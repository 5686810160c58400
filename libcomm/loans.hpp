// How long borrowed memory lasts, as far as its address tells, and copies for operations that would outlive it.
#pragma once

#include <map>

#include "libcomm/request_state.hpp"

namespace comm::detail {

/// A part of the calling thread's stack, which grows downwards.
class stack_range {
public:
  stack_range() noexcept = default;

  /// The frames from the caller's up to `top`.
  [[gnu::always_inline]] static stack_range up_to(const void* top) noexcept {
    return {__builtin_frame_address(0), top};
  }
  /// The frames from `bottom` up to the thread's first. Empty if the system does not tell.
  static stack_range above(const void* bottom) noexcept;

  /// A coroutine's frame, which stands in for a part of the stack.
  static stack_range of(std::span<const std::byte> frame) noexcept {
    return {frame.data(), frame.data() + frame.size()};
  }

  [[nodiscard]] bool contains(const void* address) const noexcept {
    return reinterpret_cast<std::uintptr_t>(address) - start_ < size_;
  }
  /// The memory is a variable in these frames, or belongs to a container there.
  [[nodiscard]] bool has(const loan& memory) const noexcept {
    const auto& [place, data_of] = memory.container;
    return contains(memory.data) || (contains(place) && data_of(place) == memory.data);
  }
  [[nodiscard]] bool has_loan_of(const request_state& request) const {
    return has({request.memory.data(), request.container}) ||
           (request.extra && has_any(*request.extra, *request.members));
  }

private:
  stack_range(const void* bottom, const void* top) noexcept
      : start_{reinterpret_cast<std::uintptr_t>(bottom)},
        size_{std::max(reinterpret_cast<std::uintptr_t>(top), start_) - start_} {}

  [[nodiscard]] bool has_any(const request_state::extras& extra, const communicator& members) const;

  std::uintptr_t start_ = 0;
  std::size_t size_ = 0;
};

/// The memory is a global or static variable, or belongs to such a container.
bool is_static(const loan& memory) noexcept;

/// Gives requests that only read their memory a copy of it. Those that send the same bytes share one.
class loan_copies {
public:
  /// Does nothing for one that has a copy. Fails for lack of memory.
  status replace_memory(request_state& request);

private:
  std::map<std::pair<std::uintptr_t, std::size_t>, buffer> copies_;
};

}  // namespace comm::detail
