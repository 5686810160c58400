#pragma once

#include "transports/ofi/fabric_endpoint.hpp"
#include "transports/ofi/mapping_monitor.hpp"
#include "transports/tcp/socket.hpp"

namespace comm::detail::ofi {

/// The region closes with its last holder.
using shared_registration = std::shared_ptr<const registration>;

/// Registers users' memory, and keeps the registrations for the next transfer until their pages go away.
class registration_cache {
public:
  registration_cache(fabric& owner, driver_host& host);

  /// Null if the provider refuses. `access` must not let peers write, since the key outlives its use.
  shared_registration acquire(std::span<std::byte> memory, std::uint64_t access, const fabric_endpoint& user);
  /// The same for exactly this memory, with a key that ends with its last holder.
  shared_registration acquire_uncached(std::span<std::byte> memory, std::uint64_t access, const fabric_endpoint& user);

  /// Unpins the pages that the program has given up. False if the descriptor is not the cache's.
  bool on_ready(int fd);
  /// False if it held nothing.
  bool clear();

private:
  struct entry {
    std::unique_ptr<mapping_watch> watch;
    shared_registration registered;
    std::uint64_t last_use;
  };
  /// By access and start. No entry lies within another of its access, so a look-up has one candidate.
  using entry_map = std::map<std::pair<std::uint64_t, const std::byte*>, entry>;

  shared_registration find(std::span<std::byte> pages, std::uint64_t access);
  void insert(std::uint64_t access, entry added);
  entry_map::iterator erase(entry_map::iterator which);

  fabric& fabric_;
  std::size_t byte_limit_;
  tcp::watched_fd stale_signal_;
  entry_map entries_;
  std::size_t bytes_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace comm::detail::ofi
