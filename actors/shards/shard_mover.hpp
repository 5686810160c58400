// Brings a rank's own shards to where the view wants them.
//
// The wanted members first become learners. A new backup then only has to be entered in the log. For a new owner the
// shard is frozen: its actors finish their mail and end, and all saves arrive, before the log gives it away. So two
// owners never run a key at once. An actor that waits for another may be waiting for frozen mail, so its shard thaws,
// and is tried again later.
#pragma once

#include "actors/shards/key_host.hpp"

namespace comm::detail {

class shard_mover {
public:
  /// Marks the commands that it submits.
  static constexpr std::uint64_t ticket = 1;

  shard_mover(shard_port& port, shard_copies& copies, key_host& host)
      : port_{port}, copies_{copies}, host_{host}, handovers_(shard_count) {}

  /// After an entry that has changed the view or the shards.
  void on_entry(const shard_set& changed);
  /// Has the shard looked at in a later turn.
  void wake(shard_id shard);
  void on_placed();
  [[nodiscard]] bool is_placing() const noexcept { return !placing_.empty(); }

private:
  /// Of a shard whose new owner is ready.
  struct handover {
    time_point began;
    time_point frozen_at;
    time_point resting_until{};
  };

  void run_after(duration delay);
  void run();
  /// Gives the holders to enter in the log, if it is time.
  std::optional<shard_holders> advance(shard_id shard);
  bool drain(shard_id shard);
  void call_off(shard_id shard);

  shard_port& port_;
  shard_copies& copies_;
  key_host& host_;
  shard_set due_;
  /// They wait for other copies to arrive.
  shard_set uncopied_;
  shard_set handing_over_;
  /// By shard, for those.
  std::vector<handover> handovers_;
  /// One command is open at a time. Its shards, and those that are ready for the next.
  shard_set placing_;
  shard_set ready_;
  /// Before the next look at the handovers. It grows while they wait only for followers, which may be stopped or cut
  /// off.
  duration pause_{};
  time_point next_run_ = time_point::max();
};

}  // namespace comm::detail
