#pragma once

#include <deque>

#include "libcomm/membership/ballot.hpp"
#include "libcomm/membership/job_state.hpp"
#include "libcomm/membership/suspicions.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// One member's copy of the job's log. Each entry is decided by the view that the entries before it have made. There is
/// no leader: whoever has a command or a suspicion opens a ballot. Without those it sends nothing and needs no timer.
///
/// Ballots and entries travel along the view's tree, and votes towards the ballot's owner. After a suspicion, or when
/// that stalls, the entry is *urgent*: everything then goes to the chord neighbours too.
///
/// Voting is in log_replica.cpp, and messages in log_replica_gossip.cpp.
class log_replica {
public:
  class port {
  public:
    /// Reliably and in order, or else that member gets suspected.
    virtual void send(member_id to, bytes_view message) = 0;
    /// May call `submit` and `suspect`.
    virtual void on_applied(state_changes changes) = 0;

  protected:
    ~port() = default;
  };

  /// `grace` is the time that a member which is cut off gets to notice that, before a view leaves it out.
  log_replica(port& owner, member_id self, job_state state, duration grace);

  // Their effects wait for `advance`.
  /// Gives the command's serial.
  std::uint64_t submit(command_kind kind, bytes body);
  void suspect(member_id suspect, departure how);
  /// This member has done all that the entries up to `index` ask of it.
  void acknowledge(std::uint64_t index) noexcept { acknowledged_ = index; }
  /// Throws `comm::error` if it is malformed.
  void on_message(member_id from, bytes_view message);

  /// Votes and sends. Gives the time for the next call if nothing else happens.
  time_point advance(time_point now);
  /// Tells a member that has been removed of that.
  void send_log(member_id to);

  [[nodiscard]] const job_state& state() const noexcept { return state_; }
  [[nodiscard]] member_id self() const noexcept { return self_; }
  [[nodiscard]] bool is_member() const { return state_.members()->find(self_) != nullptr; }
  /// All members have acknowledged the entries up to this.
  [[nodiscard]] std::uint64_t stable() const noexcept { return stable_; }
  /// The member that is joining may now be sent the state as of its own entry. Not before: if all who know that entry
  /// die, the rest decide another in its place, and they would not ask a member that they have never heard of.
  [[nodiscard]] bool may_brief_joiner() const;
  /// No other view can be taking shape without this member, as far as it knows.
  [[nodiscard]] bool is_with_majority() const;
  /// False while links are lost, and this member is to go for that, or those who still answer are no majority.
  [[nodiscard]] bool can_stay() const;
  [[nodiscard]] const suspicions::verdict& verdict() const noexcept { return verdict_; }

private:
  struct neighbour {
    /// The entries that it is known to have, or that are on their way to it.
    std::uint64_t has_through = 0;
    std::uint64_t news_sent = 0;
    std::uint64_t votes_sent = 0;
    /// What all on its side of the tree have acknowledged, in the view of that number; and what we have said of ours.
    std::pair<std::uint64_t, std::uint64_t> their_side;
    std::pair<std::uint64_t, std::uint64_t> our_side;
  };

  [[nodiscard]] const view& members() const noexcept { return *state_.members(); }
  [[nodiscard]] std::size_t own_place() const { return members().place_of(self_); }
  /// Those that it can still count on are no quorum.
  [[nodiscard]] bool is_in_minority() const;
  [[nodiscard]] bool has_heard_majority_beside(const member_set& ignored) const;
  [[nodiscard]] bool has_business() const noexcept { return !own_.empty() || !verdict_.removals.empty(); }

  // Voting
  void note(suspicions::finding found);
  void take_votes(ballot_votes theirs);
  void cast_vote();
  [[nodiscard]] time_point next_ballot_at(time_point now) const;
  void open_ballot();
  /// True if it has decided the entry.
  bool step(time_point now);
  void propose();
  void decide(const log_entry& entry);

  // Messages
  void read(member_id from, bytes_view message);
  void gossip();
  void send_state(member_id to, neighbour& known);
  void put_entries(byte_writer& out, neighbour& known);
  /// What this member and all behind its tree neighbours have acknowledged, but for those behind `except`.
  [[nodiscard]] std::uint64_t acknowledged_beside(member_id except);

  port& port_;
  member_id self_;
  job_state state_;
  duration grace_;
  /// The latest entries, at least those that are not stable.
  std::deque<bytes> log_;
  std::uint64_t acknowledged_ = state_.index();
  std::uint64_t stable_ = 0;
  std::deque<command> own_;
  std::uint64_t last_serial_ = state_.serial_of(self_);
  suspicions suspicions_;
  suspicions::verdict verdict_ = suspicions_.judge(members());
  std::map<member_id, neighbour> neighbours_;
  /// Messages that go on from an entry which has not come yet.
  std::vector<std::pair<member_id, bytes>> early_;

  // The entry that is being decided
  ballot_votes votes_;
  std::optional<ballot_votes::proposal> accepted_;
  bool is_urgent_ = false;
  /// This member has found something itself, so it does not wait for another to open a ballot.
  bool has_found_ = false;
  /// Since when: the present ballot has stood, and the present members have been dropped. Unset until `advance`.
  std::optional<time_point> ballot_since_;
  std::optional<time_point> verdict_since_;
  /// They count the changes that all neighbours must hear of, and those to the votes.
  std::uint64_t news_ = 0;
  std::uint64_t vote_changes_ = 0;
};

}  // namespace comm::detail
