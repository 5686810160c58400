#include "libcomm/loans.hpp"

#include <link.h>
#include <pthread.h>

#include <algorithm>

#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

const void* top_of_stack() noexcept {
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return nullptr;
  void* bottom = nullptr;
  std::size_t size = 0;
  ::pthread_attr_getstack(&attributes, &bottom, &size);
  ::pthread_attr_destroy(&attributes);
  return static_cast<const std::byte*>(bottom) + size;
}

}  // namespace

stack_range stack_range::above(const void* bottom) noexcept {
  thread_local const void* const top = top_of_stack();
  return {bottom, top};
}

bool stack_range::has_any(const request_state::extras& extra, const communicator& members) const {
  if (extra.work)
    return std::ranges::any_of(extra.work->loans(members), [this](const loan& each) { return has(each); });
  return std::ranges::any_of(extra.pieces, [this](auto piece) { return !piece.empty() && contains(piece.data()); });
}

bool is_static(const loan& memory) noexcept {
  const auto is_in_image = [](dl_phdr_info* image, std::size_t /*size*/, void* place) -> int {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(place) - image->dlpi_addr;
    return std::ranges::any_of(std::span{image->dlpi_phdr, image->dlpi_phnum}, [offset](const auto& segment) {
      return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
    });
  };
  const void* place = memory.container.place != nullptr ? memory.container.place : memory.data;
  return ::dl_iterate_phdr(is_in_image, const_cast<void*>(place)) != 0;
}

status loan_copies::replace_memory(request_state& request) {
  if (request.extra && !request.extra->copy.empty()) return {};
  try {
    buffer& copy = copies_[{reinterpret_cast<std::uintptr_t>(request.memory.data()), request.memory.size()}];
    if (copy.empty()) copy = buffer::copy_of(request.memory);
    request.more().copy = copy;
    request.memory = for_reading(copy.view());
    return {};
  } catch (const error& problem) {
    return problem.status();
  } catch (const std::bad_alloc& problem) {
    return status_of(problem, errc::exhausted);
  }
}

}  // namespace comm::detail
