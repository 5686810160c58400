#pragma once

#include "libcomm/collective/layout.hpp"
#include "libcomm/collective/schedule.hpp"

namespace comm::detail {

/// The sizes, in bytes, at which algorithms take over from each other. All ranks must have the same.
struct crossovers {
  /// From here on data is cut into shares, so that no rank moves more than about twice its size.
  std::size_t large = std::size_t{64} << 10;
  /// The least share that is worth a message of its own to each rank.
  std::size_t large_share = std::size_t{16} << 10;
  /// An all-to-all with shares up to this size, and more ranks than this, takes logarithmic rounds.
  std::size_t tiny_share = 256;
  int few_ranks = 8;
  /// The children of a tree's node where ranks outnumber CPUs. Each level there costs a wait for the scheduler.
  int crowded_radix = 32;
  /// What a node of a tree takes in at a time.
  std::size_t intake = std::size_t{1} << 20;
};

/// Chooses the algorithm for a call that has passed `check_arguments`, and adds this rank's steps. With each one, no
/// rank reaches its end before it has heard, perhaps through others, from every rank. Throws `comm::error`.
void plan_collective(schedule& steps, const collective_call& call, const team_layout& ranks,
                     const crossovers& limits = {});

}  // namespace comm::detail
