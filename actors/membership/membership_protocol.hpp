// How the other actors of a rank follow the job's log, and add to it.
#pragma once

#include "actors/runtime/loop_actor.hpp"
#include "libcomm/membership/job_state.hpp"

namespace comm::detail {

/// The members of one view, and this rank's peer numbers for them. It never changes, and any thread may read it.
struct peer_view {
  member_id self = no_member;
  view_ptr members;
  /// By place in the view.
  std::vector<int> peers;
  std::unordered_map<int, std::size_t> places;

  [[nodiscard]] std::size_t own_place() const { return members->place_of(self); }
  [[nodiscard]] const member_info& own() const { return (*members)[own_place()]; }
  /// -1 for one that is no member.
  [[nodiscard]] int peer_of(member_id id) const {
    return members->find(id) != nullptr ? peers[members->place_of(id)] : -1;
  }
  /// This rank, and the members that are not still joining.
  [[nodiscard]] std::vector<int> started_peers() const {
    std::vector<int> started;
    for (std::size_t place = 0; place < peers.size(); ++place)
      if ((*members)[place].id == self || (*members)[place].state != standing::joining) started.push_back(peers[place]);
    return started;
  }
  /// The peers of this rank's parent and children in the view's tree.
  [[nodiscard]] std::vector<int> tree_neighbours() const {
    std::vector<int> found;
    for (const std::size_t place : members->tree_neighbours(own_place())) found.push_back(peers[place]);
    return found;
  }
  /// Null for a peer that is no member.
  [[nodiscard]] const member_info* member_at(int peer) const {
    const auto found = places.find(peer);
    return found != places.end() ? &(*members)[found->second] : nullptr;
  }
};

using peer_view_ptr = std::shared_ptr<const peer_view>;

inline status job_has_ended() {
  return {errc::closed, "the job has ended"};
}

namespace msg {

/// An entry of the log has taken effect, and this rank is still a member. A follower's first one stands for all the
/// entries so far: its changes list the names, and say that the view and the shards are new.
struct entry_applied {
  peer_view_ptr view;
  /// Null until a kind of keyed actor is declared.
  shard_map_ptr shards;
  std::shared_ptr<const std::map<std::string, kind_declaration>> kinds;
  std::shared_ptr<const state_changes> changes;
  /// The entry is not stable until every follower on every rank has dropped this.
  std::shared_ptr<void> hold;
};

/// All members have applied the entries up to `index`, and their followers have dropped the holds.
struct log_stable {
  std::uint64_t index;
};

/// It comes behind the `entry_applied` of that entry.
struct command_applied {
  std::uint64_t ticket;
  bool is_granted;
  std::uint64_t index;
};

/// While false, others may be about to give this rank's names and keys away, so it must not answer for them. It starts
/// as true, and either turns true again or the rank fails.
struct majority_changed {
  bool is_with_majority;
};

/// A member wants to leave, which may be this rank. It stays until every follower on every rank has dropped `hold`, and
/// it has no shard left. This comes again behind each entry that `has_new_owners`, and then only the new hold counts.
struct member_leaving {
  member_id member;
  std::shared_ptr<void> hold;
};

}  // namespace msg

using membership_events =
    protocol_of<msg::entry_applied, msg::log_stable, msg::command_applied, msg::majority_changed, msg::member_leaving>;

namespace msg {

/// At any time. The membership actor keeps the follower until the rank ends.
struct follow_log {
  recipient<membership_events> follower;
};

/// This rank has asked to leave, and is no member any more. Its followers have had all the entries before that one.
struct rank_left {};

struct await_departure {
  recipient<protocol_of<rank_left>> listener;
};

/// A rank's commands take effect in the order in which they were submitted. One that is still open when the rank ends
/// gets no answer.
struct submit_command {
  command_kind kind;
  bytes body;
  /// May be empty.
  recipient<membership_events> sender{};
  std::uint64_t ticket = 0;
};

}  // namespace msg

/// Any actor of the rank reaches it as `worker_frontend::rank_actors::membership`.
using membership_orders = protocol_of<msg::follow_log, msg::await_departure, msg::submit_command>;

}  // namespace comm::detail
