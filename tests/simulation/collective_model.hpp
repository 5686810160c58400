// A collective call's inputs and results, as one process would work them out.
#pragma once

#include <comm/team.hpp>

namespace comm::test {

using words = std::vector<std::uint64_t>;

class collective_model {
public:
  enum class kind {
    barrier,
    broadcast,
    reduce,
    allreduce,
    scan,
    exclusive_scan,
    reduce_scatter,
    gather,
    allgather,
    scatter,
    all_to_all
  };
  static constexpr int kinds = static_cast<int>(kind::all_to_all) + 1;

  kind what = kind::barrier;
  int size = 1;
  int root = 0;
  /// The elements of a share, or of all the data where there are no shares.
  std::size_t count = 0;
  bool uneven = false;
  /// The user's operation does not commute.
  enum class combiner { users, sum, logical_and } combines = combiner::users;
  std::uint64_t salt = 0;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool has_shares() const { return what >= kind::reduce_scatter; }
  [[nodiscard]] words input(int rank) const;
  /// The output before the call, and after it.
  [[nodiscard]] words blank(int rank) const;
  [[nodiscard]] words result(int rank) const;
  [[nodiscard]] operation<done> call(const team& members, std::span<const std::uint64_t> in,
                                     std::span<std::uint64_t> out) const;

private:
  [[nodiscard]] std::size_t share(int from, int to) const;
  [[nodiscard]] counts shares_from(int from) const;
  [[nodiscard]] std::size_t output_length(int rank) const;
  [[nodiscard]] std::size_t start_of_share(int from, int to) const;
  void append(words& to, int rank, std::size_t first, std::size_t length) const;
  [[nodiscard]] words combined(int ranks, std::size_t first, std::size_t length) const;
};

}  // namespace comm::test
