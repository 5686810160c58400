// A rank's copies of shards, and the streams that keep them alike.
//
// An owner sends each save to its followers: the backup, and the learners that are about to become holders. A learner
// first gets the whole shard. A save is acknowledged once all followers have it and the log names a backup. A follower
// takes records only in the shard's present epoch, so an owner that has been replaced can acknowledge nothing.
#pragma once

#include <list>

#include "actors/shards/record.hpp"
#include "actors/shards/shard_port.hpp"

namespace comm::detail {

class shard_copies {
public:
  /// `on_change` is called when a learner has its copy, and when a save begins to wait for a backup.
  shard_copies(shard_port& port, std::function<void(shard_id)> on_change)
      : port_{port}, on_change_{std::move(on_change)}, shards_(shard_count) {}

  /// After an entry that has changed the view or the shards.
  void on_entry(const state_changes& changes, const shard_set& changed);
  /// For `copy`, `records`, `stored` and `drop`.
  void on_message(const keyed_message& message);

  // For the owner's actors
  [[nodiscard]] bytes_view find(shard_id shard, std::string_view label) const {
    return shards_[shard].records.find(label);
  }
  void save(shard_id shard, std::string_view label, bytes_view data);
  /// All saves so far are acknowledged, and nothing waits for that.
  [[nodiscard]] bool is_settled(shard_id shard) const noexcept {
    const shard_copy& copy = shards_[shard];
    return copy.acknowledged == copy.version && copy.waiters.empty() && port_.is_with_majority;
  }
  /// Waiters are called in order.
  void when_acknowledged(shard_id shard, waiter then);
  void acknowledge(shard_id shard);

  // For the owner's moves
  /// Where an owned shard should be.
  [[nodiscard]] shard_holders wanted(shard_id shard) const noexcept { return shards_[shard].wanted; }
  /// Drops the followers that are neither holders nor wanted. Makes learners of the wanted members, unless much is
  /// being copied and no save waits. False if one is left to make.
  bool adjust_followers(shard_id shard);
  [[nodiscard]] bool has_learners(shard_id shard) const noexcept {
    return shards_[shard].followers.size() > (port_.place_of(shard).holders.backup != no_member ? 1U : 0U);
  }
  /// True for this member too.
  [[nodiscard]] bool has_copy(shard_id shard, member_id member) const;
  /// Every follower has all that it was sent.
  [[nodiscard]] bool is_level(shard_id shard) const;

  /// The shards with saves or answers that wait.
  [[nodiscard]] std::size_t unsettled() const;

private:
  /// Versions and copies are numbered by one count, so a number from an earlier stream never passes for a later one.
  struct follower {
    member_id id;
    std::uint64_t copied_at = 0;
    std::uint64_t stored = 0;
    /// Of the copy, until it has arrived.
    std::size_t bytes_under_way = 0;
  };

  struct shard_copy {
    record_table records;
    std::uint64_t epoch = 0;
    std::uint64_t lost_at = 0;

    // Only on its owner
    shard_holders wanted;
    std::vector<follower> followers;
    std::uint64_t version = 0;
    std::uint64_t acknowledged = 0;
    std::list<std::pair<std::uint64_t, waiter>> waiters;
  };

  void begin_epoch(shard_id shard);
  void add_learner(shard_id shard, member_id id);
  /// Those in `out_`.
  void post_records(member_id to, const keyed_head& head);
  void take_records(const keyed_message& message);
  void note_stored(const keyed_head& head);
  template <class Predicate>
  void remove_followers(shard_copy& copy, Predicate is_removed);
  [[nodiscard]] bool lacks_backup(shard_id shard) const;
  [[nodiscard]] keyed_head head_for(shard_id shard, keyed_verb verb, std::uint64_t number) const {
    return {.verb = verb, .shard = shard, .epoch = shards_[shard].epoch, .number = number};
  }

  shard_port& port_;
  std::function<void(shard_id)> on_change_;
  std::vector<shard_copy> shards_;
  byte_writer out_;
  std::uint64_t last_number_ = 0;
  std::size_t bytes_under_way_ = 0;
};

}  // namespace comm::detail
