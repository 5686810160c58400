#include <comm/detail/small_blocks.hpp>

#include <array>
#include <bit>

#include "libcomm/recycled.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t smallest = 64;

template <std::size_t Size>
struct block : recycled<block<Size>> {};

struct size_class {
  void* (*allocate)(std::size_t size);
  void (*free)(void* memory) noexcept;
};

template <std::size_t... Shifts>
constexpr std::array<size_class, sizeof...(Shifts)> classes_for(std::index_sequence<Shifts...> /*shifts*/) {
  return {size_class{block<(smallest << Shifts)>::operator new, block<(smallest << Shifts)>::operator delete }... };
}

constexpr auto classes = classes_for(std::make_index_sequence<7>{});

std::size_t class_of(std::size_t size) noexcept {
  return std::bit_width((size - 1) / smallest);
}

}  // namespace

void* allocate_block(std::size_t size) {
  const std::size_t index = class_of(size);
  return index < classes.size() ? classes[index].allocate(smallest << index) : ::operator new(size);
}

void free_block(void* memory, std::size_t size) noexcept {
  const std::size_t index = class_of(size);
  index < classes.size() ? classes[index].free(memory) : ::operator delete(memory);
}

}  // namespace comm::detail
