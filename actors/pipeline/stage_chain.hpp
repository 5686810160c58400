#pragma once

#include "actors/pipeline/layout.hpp"
#include "actors/pipeline/state_codec.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// What waits for a stage of a chain, or leaves the chain.
struct chain_event {
  enum class kind {
    items,
    /// A farm's answer to one batch, which may be empty.
    results,
    watermark,
    barrier,
    end,
    tick,
    /// A reader is to give items.
    read,
  };

  kind what = kind::items;
  batch_ptr items{};
  event_time time{};
  /// A barrier's checkpoint; the items that have been taken; the reads that are left.
  std::uint64_t number = 0;
};

using event_kind = chain_event::kind;

/// One replica of some fused stages. Each hands its results straight to the next, and the last with work goes first, so
/// a stage that makes many items of one still feeds the next in batches that suit it. One thread at a time may use it,
/// and it needs no plan or actor, so that a thread can be left behind with it.
class stage_chain {
public:
  struct member_figures {
    std::uint64_t items_in = 0;
    std::uint64_t items_out = 0;
    /// Those of its first stream.
    std::uint64_t items_in_time = 0;
    duration busy{};
  };

  /// What has happened since the last `take_output`.
  struct output {
    /// For the outlets, by their places among the plan's `exits_of`.
    std::vector<std::pair<std::size_t, chain_event>> events;
    std::vector<member_figures> figures;
    flow next = flow::go_on;
  };

  stage_chain(const plan_layout& plan, const placed_stage& head, const replica& which, type_table& types,
              std::function<time_point()> clock);

  // These call users' code, and may throw. `current_stage` then says whose.
  /// Makes the stages' bodies. `given` has the readers' surveys, and any parts of a checkpoint.
  void open(const state_parts& given);
  /// Works for a short while, or until items leave the chain. Its exits want batches of about `appetite` items.
  void run(step_counter& counter, std::size_t appetite);
  void commit(bool all);
  void close() noexcept;
  [[nodiscard]] std::size_t current_stage() const noexcept { return members_[current_].stage; }

  [[nodiscard]] const replica& which() const noexcept { return which_; }
  /// For the member at that place of the chain.
  void push(chain_event event, std::size_t place = 0) { members_[place].todo.push_back(std::move(event)); }
  output take_output();
  /// What the stages have saved at a barrier, or at their end.
  state_parts take_saved() { return std::exchange(saved_, {}); }

  [[nodiscard]] bool has_work() const noexcept;
  /// The first stage has been flushed.
  [[nodiscard]] bool is_ending() const noexcept { return members_[0].has_ended; }
  [[nodiscard]] bool has_ended(std::size_t place) const noexcept { return members_[place].has_ended; }
  [[nodiscard]] event_time watermark_of(std::size_t place) const noexcept { return members_[place].watermark_out; }
  /// The size for its next batch.
  [[nodiscard]] std::size_t wanted() const noexcept;
  /// The items that wait between its stages.
  [[nodiscard]] std::size_t held() const noexcept;
  /// Null unless it starts with a reader that has not ended.
  [[nodiscard]] input_share* share() const noexcept { return members_[0].body ? members_[0].body->share() : nullptr; }
  /// The bytes of a sink's output that wait for a checkpoint.
  [[nodiscard]] std::size_t pending() const { return members_[0].body ? members_[0].body->pending() : 0; }

  /// No sink needs that member any more. Any thread, at any time.
  void retire(std::size_t place) noexcept { members_[place].is_retired = true; }

private:
  struct consumer {
    bool is_exit = false;
    std::size_t place = 0;
    bool is_timed = false;
  };
  struct port {
    std::vector<consumer> consumers;
    bool is_timed = false;
    /// The last batch that went to a member, for its memory.
    batch_ptr spare;
  };
  struct member {
    std::size_t stage = 0;
    std::shared_ptr<const stage_spec> spec;
    bool takes_time = false;
    /// It is a reader, or gets each item while that is still at the item's partition.
    bool knows_partition = false;
    std::vector<port> ports;
    std::vector<batch_ptr> out;
    std::unique_ptr<stage_body> body;
    std::deque<chain_event> todo;
    std::size_t slice = 1;
    event_time watermark_in = earliest;
    event_time watermark_out = earliest;
    event_time last_time = earliest;
    bool has_ended = false;
    std::atomic<bool> is_retired = false;
  };

  void restore(member& of, const state_parts& given);
  /// These give false if there is more to do for the event.
  bool step(member& at, chain_event& event, step_counter& counter);
  bool process(member& at, chain_event& event, step_counter& counter);
  bool advance(member& at, event_time watermark);
  bool finish(member& at);
  void save(member& of);

  void measure_results(const member& of);
  void resize_slice(member& of, duration took);
  void hand_on(member& from, chain_event::kind as = chain_event::kind::items);
  void hand_on_watermark(member& from, event_time watermark);
  void hand_on_mark(member& from, const chain_event& mark);
  void give(const consumer& to, chain_event event);

  const replica which_;
  const bool is_farm_;
  const bool has_checkpoints_;
  const bool is_durable_;
  state_codec codec_;
  std::function<time_point()> clock_;
  /// A deque, as they cannot move.
  std::deque<member> members_;
  std::size_t current_ = 0;
  output output_;
  state_parts saved_;

  // Of the present run, and of its present step
  std::size_t appetite_ = 1;
  bool has_items_for_exit_ = false;
  std::size_t step_items_ = 0;
  std::size_t step_limit_ = 0;
};

}  // namespace comm::detail
