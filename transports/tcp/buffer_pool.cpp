#include "transports/tcp/buffer_pool.hpp"

namespace comm::detail::tcp {
namespace {

constexpr std::size_t most_spare_buffers = 4;

}  // namespace

void buffer_pool::fill(buffer& target) {
  if (target.memory) return;
  if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<storage>());
  target.memory = std::move(spare_.back());
  spare_.pop_back();
}

void buffer_pool::take_back(buffer& source) {
  if (source.memory && spare_.size() < most_spare_buffers) spare_.push_back(std::move(source.memory));
  source = {};
}

}  // namespace comm::detail::tcp
