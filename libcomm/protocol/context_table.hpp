#pragma once

#include <map>
#include <set>
#include <vector>

#include "libcomm/communicator.hpp"

namespace comm::detail {

/// Tells a team that this rank is about to have from one that it has dropped, without remembering the dropped ones.
/// No rank has a team before all have entered the call that makes it. So an unknown context can only belong to a call
/// that is running here, and once those have ended it belongs to no team.
class context_table {
public:
  /// A `dup` or `split` starts. Numbers grow.
  void begin_call(std::uint64_t number) { calls_.insert(number); }
  /// It has ended, with `made` as its team's context or 0. Gives the admitted contexts that turn out to be no team's.
  std::vector<std::uint32_t> end_call(std::uint64_t number, std::uint32_t made) {
    calls_.erase(number);
    if (made != 0) open_.insert(made);
    std::vector<std::uint32_t> dead;
    while (!doubtful_.empty() && (calls_.empty() || doubtful_.begin()->first < *calls_.begin())) {
      const std::uint32_t context = doubtful_.extract(doubtful_.begin()).value().second;
      if (!open_.contains(context)) dead.push_back(context);
    }
    return dead;
  }
  void close(std::uint32_t context) { open_.erase(context); }

  /// Whether the context, or its collectives' one, belongs to a team that this rank has or may be about to have.
  [[nodiscard]] bool admits(std::uint32_t context) {
    context &= ~1U;
    if (context < first_team_context || open_.contains(context)) return true;
    if (calls_.empty()) return false;
    doubtful_.emplace(*calls_.rbegin(), context);
    return true;
  }

private:
  std::set<std::uint32_t> open_;
  std::set<std::uint64_t> calls_;
  /// The newest call that was running when the context was admitted, and the context.
  std::set<std::pair<std::uint64_t, std::uint32_t>> doubtful_;
};

}  // namespace comm::detail
