#pragma once

#include "actors/pipeline/pipeline_actor.hpp"
#include "libcomm/streams/checkpoint_store.hpp"

namespace comm::detail {

/// What a rank has of a plan's checkpoints. It outlives the attempts, and only their actors on the loop use it.
struct checkpoint_shelf {
  /// With a directory. It is opened on first use; the first rank's also checks the whole store.
  checkpoint_store& store_for(const pipeline_actor& user);

  /// Without one: its own parts, and the copies that it keeps for another rank.
  std::map<checkpoint_id, state_parts> kept;
  buffer newest_manifest;
  std::unique_ptr<checkpoint_store> store;
};

/// The checkpoint at which an attempt starts, as the roster has it.
struct starting_point {
  static starting_point in(const pipeline_message& roster);
  void add_to(pipeline_message& roster) const;

  checkpoint_id id;
  std::uint64_t store_id = 0;
  /// For each part, the place of a rank that has it in memory.
  std::map<std::uint64_t, std::uint64_t> holders;
};

/// A director's side of checkpoints: it gets its replicas their state, and makes safe what they save. Calls throw
/// `comm::error`.
class checkpoint_keeper {
public:
  using sender = std::function<void(pipeline_message)>;

  checkpoint_keeper(pipeline_actor& director, sender to_coordinator);

  void add_replica(std::size_t stage, caf::actor replica) { replicas_[stage].actor = std::move(replica); }
  /// Says what this rank has in memory.
  void add_to(pipeline_message& hello) const;
  /// Calls `then` with the parts for this rank's replicas.
  void restore(const pipeline_message& roster, std::function<void(state_parts)> then);
  void on_message(pipeline_message& message);

private:
  struct replica_state {
    caf::actor actor;
    std::uint64_t number = 0;
    state_parts snapshot;
    /// What it has ended with stands in for it in every later checkpoint.
    std::optional<state_parts> last;
  };

  [[nodiscard]] bool is_needed(std::uint64_t part) const;
  void fetch_more();
  void on_fetch(const pipeline_message& request);
  void on_copy(pipeline_message& copy);
  void on_restored(state_parts parts);
  void send_barrier();
  void store_if_whole();
  void copy_more();
  void commit(std::uint64_t number);
  [[nodiscard]] checkpoint_id id_of(std::uint64_t number) const;
  [[nodiscard]] const caf::actor& second_rank() const;

  pipeline_actor& director_;
  const plan_layout& plan_;
  checkpoint_shelf& shelf_;
  const bool has_directory_;
  sender to_coordinator_;
  /// By stage.
  std::map<std::size_t, replica_state> replicas_;
  /// By place.
  std::vector<caf::actor> directors_;

  starting_point start_;
  std::vector<std::uint64_t> to_fetch_;
  std::function<void(state_parts)> on_restored_;
  bool is_restored_ = false;

  /// The checkpoint whose parts are being gathered.
  std::optional<std::uint64_t> gathering_;
  state_parts to_copy_;
  pipeline_message stored_;
  std::size_t commits_left_ = 0;
};

}  // namespace comm::detail
