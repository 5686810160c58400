#pragma once

#include "libcomm/collective/layout.hpp"
#include "libcomm/collective/schedule.hpp"

namespace comm::detail {

/// The thresholds for choosing an algorithm. Sizes are in bytes. All ranks must use the same values.
struct crossovers {
  /// Data of at least this size is split into shares, so that no rank moves more than about twice its size.
  std::size_t large = std::size_t{64} << 10;
  /// The smallest share that is worth a separate message to each rank.
  std::size_t large_share = std::size_t{16} << 10;
  /// An all-to-all with shares up to this size, and more ranks than this, takes logarithmic rounds.
  std::size_t tiny_share = 256;
  int few_ranks = 8;
  /// The tree radix when ranks outnumber CPUs. Each tree level then costs a wait for the scheduler.
  int crowded_radix = 32;
  /// The bytes that a tree node receives from its children at a time.
  std::size_t intake = std::size_t{1} << 20;
};

/// Chooses the algorithm for a call that has passed `check_arguments`, and adds this rank's steps. In every algorithm,
/// a rank completes only after it has heard from every rank, directly or not. Throws `comm::error`.
void plan_collective(schedule& steps, const collective_call& call, const team_layout& ranks,
                     const crossovers& limits = {});

}  // namespace comm::detail
