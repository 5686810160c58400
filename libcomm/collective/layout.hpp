// Where a team's ranks are, and the trees that connect them.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

namespace comm::detail {

/// Some ranks of a team, which an algorithm knows by their places 0, 1, ...
struct group {
  std::span<const int> ranks;
  /// The place of this rank.
  int self = 0;
  /// A root takes the place of its host's leader.
  int root_place = -1;
  int root = -1;

  [[nodiscard]] int size() const noexcept { return static_cast<int>(ranks.size()); }
  [[nodiscard]] int operator[](int place) const noexcept { return place == root_place ? root : ranks[place]; }
  /// The place `distance` further on a ring, or back.
  [[nodiscard]] int around(int distance) const noexcept { return (self + distance + size()) % size(); }
};

/// One rank's view of a tree in which every subtree covers consecutive places, whichever is the root. So reductions
/// keep their order, and gathered data needs no sorting.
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
  /// The farthest first: read backwards, each adjoins what this rank and the ones before cover.
  boost::container::small_vector<branch, 32> children;
};

/// Each level cuts its places into `radix` parts.
tree make_tree(const group& members, int root_place, int radix);

/// What all ranks of a team know alike, so that they choose the same algorithm.
class team_layout {
public:
  /// `hosts` has any name for each rank's host. `crowded`: on one of them the job's ranks outnumber the CPUs.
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
  /// One rank of each host: `root` on its own, and the lowest elsewhere.
  [[nodiscard]] group leaders(int root) const noexcept { return {leaders_, host_of_[rank_], host_of_[root], root}; }
  /// The place in `local` of this host's member of `leaders`.
  [[nodiscard]] int local_leader(int root) const noexcept;

  /// A tree over all ranks that enters each host once. Its places are ranks, and mean something only `in_blocks`.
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
