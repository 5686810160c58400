#pragma once

#include "libcomm/peer_map.hpp"
#include "transports/shm/connection.hpp"

namespace comm::detail::shm {

/// Bounds the memory of all the rings that a worker writes. Each has the least window for free, and they share the rest
/// of a few whole rings: first as they need it, and then by their traffic.
class ring_budget {
public:
  static constexpr std::size_t whole_rings = 8;

  explicit ring_budget(std::size_t ring_capacity) noexcept : left_{whole_rings * ring_capacity} {}

  /// Call before a narrow ring gets a frame of `size` bytes. At the end of its window it grows, if it may.
  void widen_for(std::size_t size, ring_writer& needy, peer_map<connection>& all) noexcept;
  /// For a ring that goes away.
  void release(const ring_writer& gone) noexcept;

private:
  bool double_window(ring_writer& needy) noexcept;
  void take_from_quiet_rings(const ring_writer& needy, peer_map<connection>& all) noexcept;

  std::size_t left_;
};

}  // namespace comm::detail::shm
