// Whole programs with checked results, written once for libcomm and for MPI.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "bench/plan.hpp"

namespace bench {

/// The calls that the programs need of a library.
class communicator {
public:
  communicator(int own_rank, int ranks) : rank{own_rank}, size{ranks} {}
  communicator(const communicator&) = delete;
  communicator& operator=(const communicator&) = delete;
  virtual ~communicator() = default;

  virtual void exchange(int peer, std::span<const double> out, std::span<double> in) = 0;
  virtual double sum(double own) = 0;
  virtual double max(double own) = 0;
  virtual void allgather(std::span<const std::uint32_t> own, std::span<std::uint32_t> all) = 0;
  /// Gives each rank its share of `out`, and returns the shares for this one.
  virtual std::vector<std::uint32_t> all_to_all(std::span<const std::uint32_t> out, const comm::counts& shares) = 0;

  const int rank;
  const int size;
};

inline bool is_program(const std::string& test) {
  return test == "swap" || test == "jacobi" || test == "sort" || test == "histogram";
}

/// Gives a function that runs the program once, on `bytes` of data for each rank. That throws `comm::error` if its
/// result is wrong.
std::function<void()> make_program(const std::string& test, communicator& ranks, std::size_t bytes);

/// The histogram's updates: random cells of a table that is spread over all ranks.
class update_source {
public:
  static constexpr std::size_t cells = 1 << 16;
  static constexpr std::size_t per_round = 1024;

  update_source(int rank, int ranks)
      : state_{static_cast<std::uint64_t>(rank)}, ranks_{static_cast<std::uint64_t>(ranks)} {}

  /// A rank, and a cell there.
  std::pair<std::size_t, std::uint32_t> next() {
    state_ = state_ * 6364136223846793005 + 1;  // Knuth's multiplier
    return {(state_ >> 16 & 0xffffffff) * ranks_ >> 32, static_cast<std::uint32_t>(state_ >> 48)};
  }
  /// `bytes` of updates, in whole rounds.
  static std::size_t rounds_for(std::size_t bytes) { return std::max<std::size_t>(bytes / 4 / per_round, 1); }

private:
  std::uint64_t state_;
  std::uint64_t ranks_;
};

void expect(bool is_right, const char* what);

}  // namespace bench
