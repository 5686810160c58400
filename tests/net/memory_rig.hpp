// Transfers between nodes.
#pragma once

#include "tests/net/node.hpp"

namespace comm::test {

inline remote_memory& memory_of(node& owner) {
  return *owner.tested().as_remote_memory();
}

remote_key expose(node& owner, std::span<std::byte> memory, detail::access mode);

/// These three start a transfer on the first node, or wait for one there, and turn all.
status outcome_of(const nodes& all, std::uint64_t transfer);
status get(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> into);
status put(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> from);

/// Frames both ways, then gets and puts of several sizes at several offsets, then a withdrawal.
void exercise(node& a, node& b);

}  // namespace comm::test
