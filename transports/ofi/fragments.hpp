#pragma once

#include <deque>

#include "transports/ofi/fabric_endpoint.hpp"

namespace comm::detail::ofi {

enum class fragment_use : std::uint8_t { send, receive, transfer };

/// A registered buffer with the context of the operation that uses it.
struct fragment {
  /// The provider's while the operation lasts. It comes first, so that a completion's context is the fragment.
  fi_context2 context{};
  fragment_use use{};
  std::span<std::byte> memory;
  void* local = nullptr;

  destination to;
  int peer = -1;
  std::size_t size = 0;
  std::uint64_t transfer = 0;
  std::size_t offset = 0;
};

/// Grows on demand. Past its limit it serves only a peer that holds no fragment, so that peers which have stopped
/// reading can slow the others but never stall them.
class fragment_pool {
public:
  struct shape {
    fragment_use use;
    std::size_t fragment_size;
    std::size_t per_block;
    std::size_t per_peer;
    std::size_t limit;
  };

  fragment_pool(fabric_endpoint& user, const shape& wanted) : user_{user}, shape_{wanted} {}

  /// For a peer that holds `held` already; null if it must wait for one of those. Throws if it holds none and no
  /// more memory can be registered.
  fragment* take(std::size_t held) { return take(held, all_.size() - free_.size()); }
  /// The same, for a caller that has written off the fragments of dead peers.
  fragment* take(std::size_t held, std::size_t held_by_all);
  void give_back(fragment& used);
  /// Those in use have a destination.
  [[nodiscard]] const std::deque<fragment>& all() const noexcept { return all_; }

private:
  void grow();

  fabric_endpoint& user_;
  shape shape_;
  std::deque<fragment> all_;
  std::vector<fragment*> free_;
};

}  // namespace comm::detail::ofi
