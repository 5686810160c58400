// A stage as the engine of pipelines sees it: its description, and the object that does a replica's work.
#pragma once

#include <atomic>

#include <comm/detail/batch.hpp>
#include <comm/detail/input_share.hpp>

namespace comm::detail {

/// A batch for each stream that leaves the stage.
using outputs = std::span<const batch_ptr>;

/// Lets the loop follow a replica's thread through a batch, and cut the batch short.
class step_counter {
public:
  /// On the replica's thread, before each item. False if the item is not wanted any more.
  bool step() noexcept {
    if (interrupted_.load(std::memory_order_relaxed)) return false;
    add(1);
    return true;
  }
  /// For a whole batch of quick work.
  void add(std::size_t items) noexcept { steps_.store(steps() + items, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t steps() const noexcept { return steps_.load(std::memory_order_relaxed); }
  void interrupt() noexcept { interrupted_.store(true, std::memory_order_relaxed); }

private:
  std::atomic<std::uint64_t> steps_{0};
  std::atomic<bool> interrupted_{false};
};

/// Pieces of state by their `part_id`.
using state_parts = std::map<std::uint64_t, buffer>;

/// Takes one replica's state for a checkpoint.
class state_writer {
public:
  /// For keys of that shard. On recovery, the replica that has the shard then gets them.
  virtual encoder& shard(std::size_t which) = 0;
  /// For the rest. On recovery, each replica gets what all replicas wrote here.
  virtual encoder& common() = 0;

protected:
  ~state_writer() = default;
};

/// One replica's function and state. Any call may throw.
class stage_body {
public:
  stage_body() = default;
  stage_body(const stage_body&) = delete;
  stage_body& operator=(const stage_body&) = delete;
  virtual ~stage_body() = default;

  /// A source: waits for items and keeps them for `deposit`. False at the end.
  virtual bool fetch() { return false; }
  virtual void deposit(batch& /*out*/) {}
  /// A reader: uses up to so many lines or elements, and does not wait for input. Gives their number, or nothing at the
  /// end.
  virtual std::optional<std::size_t> read(batch& /*out*/, std::size_t /*most*/) { return std::nullopt; }
  /// A reader's.
  virtual input_share* share() noexcept { return nullptr; }

  virtual flow process(batch& /*in*/, outputs /*out*/, step_counter& /*counter*/) { return flow::go_on; }
  /// No item with a time before `watermark` will come any more. False if there is more to do for it.
  virtual bool advance(event_time /*watermark*/, outputs /*out*/) { return true; }
  /// For a stage that gives items their time.
  [[nodiscard]] virtual event_time own_watermark() { return earliest; }
  virtual void tick(outputs /*out*/) {}
  /// The input has ended. False if there is more to do before the `flush`.
  virtual bool wind_up(outputs /*out*/) { return true; }
  virtual void flush(outputs /*out*/) {}

  /// Before a checkpoint's `save`: hands on what it would rather not save.
  virtual void on_barrier(outputs /*out*/) {}
  /// At a checkpoint, and after the `flush`.
  virtual void save(state_writer& /*out*/) {}
  /// Before any item, for each part: the shards in order, then the common ones, for which `shard` is absent.
  virtual void restore(decoder& /*in*/, std::optional<std::size_t> /*shard*/) {}
  /// A sink's output so far, or else up to its last barrier, is in a checkpoint, and may be shown.
  virtual void commit(bool /*all*/) {}
  /// The bytes that wait for a `commit`.
  [[nodiscard]] virtual std::size_t pending() const { return 0; }
};

/// What a body is made with.
struct body_setup {
  replica which;
  /// What the stage's `survey` has found.
  std::string survey{};
  /// For a reader, and for a stage that gives its items their time as they are read.
  std::shared_ptr<partition_clock> partitions{};
  bool has_checkpoints = false;
  /// What it commits must outlast a power cut.
  bool is_durable = false;
};

class executor;
class feed;
struct stage_spec;

enum class stage_kind {
  /// A function on a thread of its own.
  source,
  /// A source whose input can be shared out and read again.
  reader,
  stateless,
  split,
  /// Gives items their event time.
  timed,
  /// Prepares the items for a keyed stage, on their sender.
  combiner,
  keyed,
  sink,
  /// A sink whose state is the plan's value.
  fold,
  channel_in,
  channel_out,
  relay,
};

/// Writes the hashes of the keys of the items from `first` on.
using key_hasher = std::function<void(batch& items, std::size_t first, std::span<std::size_t> hashes)>;

/// For items that two key functions apply to, either of which may be empty. It throws for an item whose keys differ.
key_hasher both_keys(key_hasher first, key_hasher second);

/// How items get from one stage to the replicas of the next.
struct routing {
  /// Set if the key of an item decides its replica.
  key_hasher key_hash{};
  bool is_broadcast = false;
  /// Unless 0, the sender never waits, and keeps only so many of its newest items.
  std::size_t backlog = 0;
};

struct stream_end {
  std::shared_ptr<const stage_spec> stage;
  std::size_t port = 0;
  routing route{};
};

/// Where a stage without `ranks` runs.
enum class affinity {
  none,
  /// Beside a reader or a window, as it has no state.
  stateless,
  /// Always with the stage before it.
  follower,
  /// On the ranks of the stage before it, if that has several.
  spread,
};

/// A stage of a plan, which holds those before it.
struct stage_spec {
  std::string name;
  stage_kind kind = stage_kind::relay;
  stage_options options{};
  item_type takes{};
  item_type gives{};
  std::vector<stream_end> inputs{};
  /// Its function holds something back until the end of the stream.
  bool has_flush = false;
  /// Empty for a stage that passes its items on as they are.
  std::function<std::unique_ptr<stage_body>(const body_setup&)> make_body{};
  /// For a user's actor at the end of a channel: where its callbacks run, and what it writes to.
  std::shared_ptr<executor> host{};
  std::shared_ptr<feed> pushed{};

  affinity place = affinity::none;
  bool uses_time = false;
  time_options time{};
  /// The files that it reads, or the one that it writes.
  std::vector<std::string> files{};
  /// For a fold: decodes its value.
  std::function<std::any(decoder&)> read_value{};

  /// Why a checkpoint cannot capture it; empty if it can.
  std::string obstacle{};
  /// With these, and with the layout of its state, a checkpoint tells this stage from another of its name.
  std::string parameters{};
  layout_source state_layout = nullptr;
  /// Describes a reader's input or a sink's file, on the rank of its first replica.
  std::function<std::string()> survey{};
};

/// `Body{setup, given...}` for each replica.
template <class Body, class... Given>
auto body_maker(Given... given) {
  return
      [=](const body_setup& setup) -> std::unique_ptr<stage_body> { return std::make_unique<Body>(setup, given...); };
}

/// Says what a checkpoint keeps of the stage.
template <class State>
void set_state(stage_spec& stage) {
  if constexpr (storable<State>)
    stage.state_layout = layout_of<State>;
  else
    stage.obstacle = "has a key or a state that cannot be saved: give its type an inspect";
}

}  // namespace comm::detail
