#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace comm::detail {

class dispatcher;

/// The contexts below it are the worker's and the world's, which last as long as the worker.
inline constexpr std::uint32_t first_team_context = 4;
// Who gives out the others: the founders from `first_team_context`, then ranks that joined later, then the job's log.
inline constexpr std::uint32_t first_late_context = 2U << 30;
inline constexpr std::uint32_t first_regroup_context = 3U << 30;
/// The world of a rank that has joined later. No other rank has that team.
inline constexpr std::uint32_t late_world_context = ~1U;

/// A set of peers with tags of its own: a team, or all the peers of a worker. It never changes.
struct communicator {
  dispatcher* home = nullptr;
  /// Even. The next number is the context of its collectives.
  std::uint32_t context = 0;
  int rank = 0;
  /// 0 for a worker's communicator, which has no fixed members.
  int size = 0;
  /// The worker's peer number for each rank, and back. Both are empty if the two are the same.
  std::vector<int> peers;
  std::unordered_map<int, int> ranks;
  /// It stands for the whole job, so `regroup` takes in the ranks that have joined.
  bool is_open = false;

  [[nodiscard]] int peer_of(int member) const { return peers.empty() ? member : peers[member]; }
  /// -1 for a peer that is no member.
  [[nodiscard]] int rank_of(int peer) const {
    if (peers.empty()) return size == 0 || peer < size ? peer : -1;
    const auto found = ranks.find(peer);
    return found == ranks.end() ? -1 : found->second;
  }
};

}  // namespace comm::detail
