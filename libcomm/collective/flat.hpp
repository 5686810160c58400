// Collectives as one round of a `team_segment`. Each rank computes its own output from all the posts.
#pragma once

#include <comm/status.hpp>

#include "libcomm/collective/layout.hpp"
#include "libcomm/collective/plan.hpp"
#include "libcomm/collective/team_segment.hpp"

namespace comm::detail {

class flat_collectives {
public:
  flat_collectives(team_segment segment, const team_layout& ranks);

  [[nodiscard]] team_segment& segment() noexcept { return segment_; }
  /// This rank's neighbours in the tree that wakes sleepers. They are connected to it.
  [[nodiscard]] std::span<const int> neighbours() const noexcept { return neighbours_; }

  /// Posts this rank's part of a call that has passed `check_arguments`. False if the call is too large, which is the
  /// same on all ranks.
  bool post(const collective_call& call, std::uint64_t tag, bool has_sent_mail) noexcept;
  /// When all have posted. False if some rank's uneven shares did not fit, which all ranks then see.
  [[nodiscard]] bool has_all_data(const collective_call& call) const noexcept;

  /// An uneven share of another length than its receiver expects.
  struct misfit {
    int rank;
    std::size_t size;
    std::size_t expected;
  };
  /// Writes the output. Passes on what a user's operation throws.
  std::optional<misfit> collect(const collective_call& call);

private:
  /// The length of the longest post; beyond the capacity if the call is not for the segment.
  [[nodiscard]] std::size_t longest_post(const collective_call& call) const noexcept;
  [[nodiscard]] bool shares_fit(const collective_call& call) const noexcept;
  void post_uneven_shares(const collective_call& call, std::byte* slot) const noexcept;
  [[nodiscard]] std::size_t offset_in_post(int rank, int share) const noexcept;
  [[nodiscard]] std::optional<misfit> collect_uneven_shares(const collective_call& call) const noexcept;
  void join(const collective_call& call, std::size_t offset, std::size_t share) const noexcept;
  void reduce(const collective_call& call);

  team_segment segment_;
  bool is_crowded_;
  int radix_;
  std::vector<int> neighbours_;
  buffer scratch_;
};

}  // namespace comm::detail
