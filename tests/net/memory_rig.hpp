// Transfers between nodes.
#pragma once

#include "tests/net/node.hpp"

namespace comm::test {

/// For a node that has remote memory on any driver.
inline node_options unencrypted(node_options options = {}) {
  options.config.encryption = false;
  return options;
}

/// Private pages that are mapped for as long as this exists.
struct mapped_pages : std::span<std::byte> {
  explicit mapped_pages(std::size_t size);
  mapped_pages(const mapped_pages&) = delete;
  mapped_pages& operator=(const mapped_pages&) = delete;
  ~mapped_pages();
};

inline remote_memory& memory_of(node& owner) {
  return *owner.tested().as_remote_memory();
}

remote_key expose(node& owner, std::span<std::byte> memory, detail::access mode);

/// These three start a transfer on the first node, or wait for one there, and turn all.
status outcome_of(const nodes& all, std::uint64_t transfer);
status get(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> into);
status put(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> from);

/// Frames both ways. With remote memory, then gets and puts of several sizes at several offsets, and a withdrawal.
void exercise(node& a, node& b);

/// Moves new data from the second node's memory to the first one's, as a large message does.
void fetch_offer(const nodes& both, std::pair<int, int> peers, std::span<std::byte> from, std::span<std::byte> into);

/// Each way to give an address other pages, by name.
using page_replacement = std::pair<std::string, std::function<void(std::span<std::byte>)>>;
std::vector<page_replacement> page_replacements();

}  // namespace comm::test
