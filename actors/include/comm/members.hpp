// Who is in the job, and how its ranks go on when that changes. See docs/healing.md. Any thread may make these calls if
// it may use the team.
#pragma once

#include <optional>

#include <comm/peer.hpp>

namespace comm {

/// One process of the job.
struct member {
  /// As the whole job numbers it.
  int rank = -1;
  /// How many processes have had that rank before.
  int restarts = 0;
  /// It has called `leave`.
  bool is_leaving = false;
  /// For `spawn_on` and `monitor`. It never stands for another process of the same rank.
  peer process;

  /// Null if it has none.
  [[nodiscard]] caf::actor root() const;
};

/// The living ranks of the team's job, in order, as the ranks have last agreed. It does not wait.
std::vector<member> members_of(const team& any);
/// The caller's own entry of `members_of`.
member this_member(const team& any);
/// This process has joined a job that was running. The team that it starts with then serves for mail, names and
/// `regroup`, but tagged messages and collectives fail on it with `errc::mismatch`.
bool has_joined_late(const team& any);

/// For `regroup`.
struct regroup_options {
  /// Ranks that have not called by then are evicted from the job, if the rest are a majority of it. Otherwise the call
  /// fails with `errc::timed_out`.
  std::optional<any_duration> deadline{};
  /// Also waits until so many ranks take part, or the deadline has passed: for ranks that are being restarted.
  int ranks = 0;
};

/// What `regroup` gives.
struct regrouped {
  /// The new team.
  comm::team team;
  /// For each rank of the old team, its rank in the new one, or -1. A restarted rank is not its predecessor.
  std::vector<int> new_rank_of;
  /// For each rank of the new team, its rank in the job.
  std::vector<int> job_rank_of;
};

/// Makes a new team of the living. All of them call it, and all get the same ranks, also if more die meanwhile. The old
/// team may be revoked. For the team of all ranks, and for those that `regroup` has made of it, the ranks that have
/// joined the job take part too, and the new ranks are in the job's order. Any other team keeps its order.
pending<regrouped> regroup(const team& old, const regroup_options& options = {});

/// What `agree` gives.
struct agreement {
  /// All who took part gave `true`.
  bool flag = false;
  /// The ranks of the team that did not take part, because they have died, left or finished.
  std::vector<int> missing{};
};

/// All the team's living ranks call it, and all get the same result. The team may be revoked, and stays as it is. The
/// deadline is that of `regroup_options`.
pending<agreement> agree(const team& members, bool flag, std::optional<any_duration> deadline = {});

/// Has this rank leave the job, which goes on without it. Its keys move to other ranks at once. When its root has ended
/// too, it handles its remaining mail, and ends as if the job had.
void leave(const team& any);

}  // namespace comm
