// One instance of Paxos (Lamport, "Paxos Made Simple"), which decides one log entry among the members of one view.
// tests/models/agreement.pml checks these rules.
//
// Votes only ever add up, so any member can merge them and pass them on, and no member needs a connection to all.
//
// A quorum is a majority, or all the members that the ballot does not know as dead. A majority of the living would not
// do: the dead and a silent member may have decided something else.
#pragma once

#include <optional>

#include "libcomm/membership/log_entry.hpp"

namespace comm::detail {

struct ballot_number {
  /// 0 for none.
  std::uint32_t round = 0;
  member_id owner = no_member;

  auto operator<=>(const ballot_number&) const = default;
};

/// What one member knows of the highest ballot that it has seen.
struct ballot_votes {
  /// Bounds an entry, and the commands that travel with the promises.
  static constexpr std::size_t most_command_bytes = std::size_t{160} << 10;

  struct proposal {
    ballot_number number;
    log_entry entry;
  };

  ballot_number number;
  /// Those whose death its owner knew of. Whoever votes must ignore what is still on its way from them.
  member_set dead;
  /// Before the value: who has promised, and the latest that any of them had accepted.
  member_set promised;
  std::optional<proposal> latest;
  /// Commands that those members want in the log.
  std::map<std::pair<member_id, std::uint64_t>, command> offers;
  std::optional<log_entry> value;
  member_set accepted;

  [[nodiscard]] bool is_quorum(const view& members, member_set voters) const;
  /// Adds what another member knows of the same ballot. True if that is anything new.
  bool merge(ballot_votes&& other);
  /// False if there is no room for it, or it is there already.
  bool offer(const command& wanted);

  void encode(byte_writer& out) const;
  static ballot_votes decode(byte_reader& in, std::size_t members);

private:
  std::size_t offered_bytes_ = 0;
};

}  // namespace comm::detail
