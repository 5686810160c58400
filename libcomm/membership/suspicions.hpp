#pragma once

#include <set>

#include "libcomm/membership/log_entry.hpp"

namespace comm::detail {

/// What the members have found out about each other, and whom the next view must therefore leave out. A suspicion is
/// never taken back, because a lost connection is never made again.
class suspicions {
public:
  struct finding {
    /// Who has found it; the suspect itself unless `how` is `cut_off`.
    member_id accuser;
    member_id suspect;
    departure how;

    auto operator<=>(const finding&) const = default;
  };

  struct verdict {
    member_set dead;
    /// The dead, the overdue, and one end of each lost connection.
    member_set dropped;
    /// Those and all others that anyone has lost.
    member_set suspects;
    std::vector<std::pair<member_id, departure>> removals;
    /// A member that is dropped may not know it yet.
    bool needs_grace = false;
  };

  /// True if it is news.
  bool add(const view& members, finding found);
  /// Forgets what concerns those who are no members any more.
  void keep_only(const view& members);

  [[nodiscard]] const std::set<finding>& all() const noexcept { return findings_; }
  [[nodiscard]] bool has_lost(member_id accuser, member_id suspect) const {
    return findings_.contains({accuser, suspect, departure::cut_off});
  }
  [[nodiscard]] verdict judge(const view& members) const;

private:
  std::set<finding> findings_;
};

}  // namespace comm::detail
