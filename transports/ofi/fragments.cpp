#include "transports/ofi/fragments.hpp"

namespace comm::detail::ofi {

fragment* fragment_pool::take(std::size_t held, std::size_t held_by_all) {
  if (held >= shape_.per_peer || (held != 0 && held_by_all >= shape_.limit)) return nullptr;
  if (free_.empty()) {
    try {
      grow();
    } catch (const error&) {
      if (held == 0) throw;
      shape_.limit = all_.size();
      return nullptr;
    }
  }
  fragment* taken = free_.back();
  free_.pop_back();
  return taken;
}

void fragment_pool::give_back(fragment& used) {
  used.to.reset();
  free_.push_back(&used);
}

void fragment_pool::grow() {
  const std::size_t size = shape_.fragment_size;
  const std::uint64_t access = shape_.use == fragment_use::transfer ? FI_READ | FI_WRITE : FI_SEND | FI_RECV;
  const block added = user_.allocate(size * shape_.per_block, access);
  for (std::size_t i = 0; i < shape_.per_block; ++i)
    free_.push_back(&all_.emplace_back(
        fragment{.use = shape_.use, .memory = added.memory.subspan(i * size, size), .local = added.local}));
}

}  // namespace comm::detail::ofi
