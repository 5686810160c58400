// Runs the keyed actors of a rank's own shards: makes them, gives them their mail, and holds their answers until their
// saves are acknowledged. key_host.cpp has the mail, key_host_saves.cpp the records, key_host_lifetime.cpp the actors.
#pragma once

#include "actors/shards/key_slot.hpp"
#include "actors/shards/numbered_table.hpp"
#include "actors/shards/shard_copies.hpp"

namespace comm::detail {

class key_host {
public:
  enum class drained : std::uint8_t {
    done,
    working,
    stuck,  ///< an actor waits for something
  };

  key_host(shard_port& port, shard_copies& copies, kind_table& kinds)
      : port_{port}, copies_{copies}, kinds_{kinds}, shards_(shard_count) {}

  /// After an entry that has changed the shards.
  void on_entry(const shard_set& changed);
  void on_kind_settled(known_kind& kind);
  void on_majority_regained();

  // Mail
  /// The mail is for a shard that is ours, or was in its epoch.
  void take(keyed_message&& mail);
  /// The actor that got the last mail, if any.
  [[nodiscard]] caf::strong_actor_ptr last_receiver() const { return last_receiver_.lock(); }
  void on_answered(msg::call_answered&& news);

  // Records
  void on_save(msg::save_state&& order);
  void when_saved(std::uint64_t activation, waiter then);
  void on_read(msg::record_read&& news);
  void on_written(const msg::record_written& news);

  // Actors
  void on_ended(const msg::activation_ended& news);
  /// Freezes the shard, so that its mail waits, and ends the actors that have nothing left to do. `waited` counts from
  /// the first try.
  drained drain(shard_id shard, duration waited);
  void thaw(shard_id shard);

  [[nodiscard]] std::size_t held_mail() const noexcept { return held_; }
  /// At the rank's end: gives the disk what it has not had.
  void write_all();

private:
  struct hash_label : std::hash<std::string_view> {
    using is_transparent = void;
  };

  struct hosted_shard {
    /// 0 unless it is ours.
    std::uint64_t epoch = 0;
    bool is_frozen = false;
    /// The one that had its last mail, unless that has gone.
    key_slot* last_slot = nullptr;
    std::list<keyed_message> waiting;
    std::unordered_map<std::string, key_slot, hash_label, std::equal_to<>> slots;
  };

  struct open_call {
    key_slot* slot;
    member_id origin;
    std::uint64_t number;
    bool is_repeatable;
  };

  /// The slots of one kind that could be put away, the longest unused first.
  struct usage {
    boost::intrusive::list<key_slot, boost::intrusive::constant_time_size<false>> slots;
    std::size_t count = 0;
    time_point next_sweep = time_point::max();
  };

  // key_host.cpp
  [[nodiscard]] bool is_open(shard_id shard) const { return !shards_[shard].is_frozen && port_.is_with_majority; }
  key_slot& slot_for(shard_id shard, std::string_view label);
  key_slot* find_slot(std::string_view label);
  void reopen(shard_id shard);
  void take_again(std::list<keyed_message>& waiting);
  /// Does what can be done for the slot, and may destroy it.
  void advance(key_slot& slot);
  /// False if the slot has to wait.
  bool prepare(key_slot& slot);
  [[nodiscard]] static bool can_take(const key_slot& slot, const keyed_head& next);
  void deliver(key_slot& slot, keyed_message& mail);
  /// True if the request has been here before.
  bool replay(key_slot& slot, const keyed_message& mail);
  void answer(key_slot& slot, member_id origin, std::uint64_t number, keyed_message&& reply);
  void fail_mail(const keyed_message& mail, const status& reason, bool is_our_fault);
  void refuse(key_slot& slot, const status& reason, bool is_our_fault);
  void fail_calls(key_slot& slot, const status& reason);
  static status cut_off_by_move(const key_slot& slot);

  // key_host_saves.cpp
  void load(key_slot& slot);
  void adopt(key_slot& slot, bytes_view data);
  void keep(key_slot& slot, std::optional<bytes> state);
  void keep_changes(key_slot& slot);
  void write(key_slot& slot);
  [[nodiscard]] state_change change_for(const key_slot& slot, const bytes& data) const;
  void replicate(key_slot& slot);
  void when_acknowledged(key_slot& slot, waiter then);
  void spoil(key_slot& slot, const status& cause);

  // key_host_lifetime.cpp
  void activate(key_slot& slot);
  [[nodiscard]] bool may_restart(key_slot& slot);
  void note_failure(key_slot& slot, status reason);
  void start_singleton(known_kind& kind);
  [[nodiscard]] static bool is_at_work(const key_slot& slot);
  [[nodiscard]] bool is_waiting(const key_slot& slot) const;
  static void stop(key_slot& slot, caf::message_priority priority);
  void touch(key_slot& slot);
  void unlist(key_slot& slot);
  void sweep(known_kind& kind, std::size_t most_tries);
  void plan_sweep(known_kind& kind);

  shard_port& port_;
  shard_copies& copies_;
  kind_table& kinds_;
  std::map<const known_kind*, usage> usages_;
  std::vector<hosted_shard> shards_;
  std::unordered_map<std::uint64_t, key_slot*> activations_;
  /// For the next request. It is made when an answer has left, so that no request waits for that.
  caf::strong_actor_ptr spare_port_;
  /// The mail that waits in shards and in slots, and the writes under way.
  std::size_t held_ = 0;
  byte_writer scratch_;
  /// Numbers activations and calls.
  std::uint64_t last_number_ = 0;
  caf::weak_actor_ptr last_receiver_;
  numbered_table<open_call> calls_;
};

}  // namespace comm::detail
