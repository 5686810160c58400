// Where a team's ranks are, and the trees that connect them.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

namespace comm::detail {

/// A subset of a team's ranks. Algorithms address them by place, which is the index 0, 1, ... in the group.
struct group {
  std::span<const int> ranks;
  /// The place of this rank.
  int self = 0;
  /// The place at which the root replaces its host's leader, or -1.
  int root_place = -1;
  int root = -1;

  [[nodiscard]] int size() const noexcept { return static_cast<int>(ranks.size()); }
  [[nodiscard]] int operator[](int place) const noexcept { return place == root_place ? root : ranks[place]; }
  /// The place `distance` steps ahead on the ring, or behind if `distance` is negative.
  [[nodiscard]] int around(int distance) const noexcept { return (self + distance + size()) % size(); }
};

/// One rank's view of a tree in which every subtree covers consecutive places, for any root. Reductions therefore keep
/// their operand order, and gathered data needs no sorting.
struct tree {
  struct branch {
    int rank;
    int first;
    int last;
  };

  /// -1 at the root.
  int parent = -1;
  /// This rank's place, and those of its subtree.
  int self = 0;
  int first = 0;
  int last = 0;
  /// Ordered farthest first. In reverse order, each child's range adjoins the range covered so far.
  boost::container::small_vector<branch, 32> children;
};

/// Each level cuts its places into `radix` parts.
tree make_tree(const group& members, int root_place, int radix);

/// The team's topology. It is the same on all ranks, so they choose the same algorithm.
class team_layout {
public:
  /// `hosts` has an id for each rank's host. `crowded` means that ranks outnumber CPUs on at least one host.
  team_layout(int rank, std::span<const std::uint64_t> hosts, bool crowded);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return static_cast<int>(all_.size()); }
  [[nodiscard]] bool crowded() const noexcept { return crowded_; }
  /// There are several hosts, and one has several ranks.
  [[nodiscard]] bool layered() const noexcept { return leaders_.size() > 1 && leaders_.size() < all_.size(); }
  /// Each host's ranks are consecutive.
  [[nodiscard]] bool in_blocks() const noexcept { return in_blocks_; }

  [[nodiscard]] group all() const noexcept { return {all_, rank_}; }
  /// All ranks, host by host.
  [[nodiscard]] group by_host() const noexcept { return {by_host_, place_by_host_}; }
  /// The ranks of this host.
  [[nodiscard]] group local() const noexcept { return {local_, place_in_host_}; }
  /// One rank for each host: `root` on the root's host, and the lowest rank on the others.
  [[nodiscard]] group leaders(int root) const noexcept { return {leaders_, host_of_[rank_], host_of_[root], root}; }
  /// The place in `local` of this host's member of `leaders`.
  [[nodiscard]] int local_leader(int root) const noexcept;

  /// A tree over all ranks that enters each host once. Its places are ranks, and are valid only if `in_blocks()`.
  [[nodiscard]] tree host_tree(int root, int radix) const;

private:
  int rank_;
  bool crowded_;
  bool in_blocks_ = true;
  int place_in_host_ = 0;
  int place_by_host_ = 0;
  std::vector<int> all_;
  std::vector<int> by_host_;
  std::vector<int> local_;
  std::vector<int> leaders_;
  std::vector<int> host_of_;
};

}  // namespace comm::detail
