// What a pipeline's stages are given, and what is said of them. <comm/pipeline.hpp> includes it.
#pragma once

#include <any>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include <comm/event_time.hpp>

namespace comm {

/// Where a stage runs, one replica on each rank. The numbers count within the ranks of the plan.
struct rank_choice {
  /// How the ranks are chosen.
  enum class rule { one, listed, rest, all };

  /// With `one`, the plan places the stage: see docs/pipelines.md.
  rule by = rule::one;
  /// For `rule::listed`.
  std::vector<int> listed;

  /// Equal choices give equal ranks in any job.
  bool operator==(const rank_choice&) const = default;
};

/// The ranks that hold no unreplicated stage; failing that, all but rank 0; failing that, rank 0.
inline const rank_choice rest{rank_choice::rule::rest, {}};
/// One replica on each rank of the plan.
inline const rank_choice every_rank{rank_choice::rule::all, {}};
/// The numbers wrap around, so that the plan also runs on fewer ranks.
inline rank_choice on_ranks(std::vector<int> ranks) {
  return {rank_choice::rule::listed, std::move(ranks)};
}

/// The order in which a replicated stage's results leave.
enum class ordering { any, input };
/// The next stage gets the results in the order of this stage's input, whichever replica made them.
inline constexpr ordering keep_order = ordering::input;

/// Which replica gets an item, unless the stream has a key.
enum class feeding { on_demand, in_turn };
/// The replica that has least to do.
inline constexpr feeding on_demand = feeding::on_demand;
/// Each replica in turn, item by item.
inline constexpr feeding in_turn = feeding::in_turn;

/// The last argument of every stage.
struct stage_options {
  /// Where it runs.
  rank_choice ranks{};
  /// How many batches each sender may have waiting at each replica.
  std::size_t window = 8;
  /// `comm::keep_order`, or any.
  ordering order = ordering::any;
  /// `comm::on_demand` or `comm::in_turn`.
  feeding feed = feeding::on_demand;
  /// How often an item may be redone after its replica's rank has died. For stages without state or `flush`.
  int retries = 0;
  /// How often a keyed stage's `tick` is called, or a `reduce` hands on what it has.
  any_duration tick{};
  /// Gives each replica a thread, as sources and sinks have anyway. Otherwise it runs on its rank's loop.
  bool blocking = false;
  /// False keeps the queues before this stage, and so lets its replicas share their work.
  bool fuse = true;
  /// In a plan with checkpoints: this function may get items again after a recovery, and keeps nothing that matters.
  bool may_repeat = false;
};

/// What a factory is told.
struct replica {
  /// From 0.
  int index = 0;
  /// The stage's number of replicas.
  int count = 1;
  /// In the team.
  int rank = 0;
};

/// In place of a stage's function: `make()` or `make(const comm::replica&)` gives it, once for each replica, on that
/// replica's rank and thread. What it gives need not be movable.
template <class Make>
struct factory {
  /// Each replica calls a copy of it.
  Make make;
};
/// Allows `comm::factory{make}`.
template <class Make>
factory(Make) -> factory<Make>;

/// What a sink may return. `stop` ends that sink, and the stages that lead to no other.
enum class flow { go_on, stop };

namespace detail {
template <class T>
using item_list = std::conditional_t<std::is_same_v<T, bool>, std::deque<bool>, std::vector<T>>;
}

/// Takes a stage's results. Valid during the call that it is passed to.
template <class T>
class emitter {
public:
  /// For libcomm alone.
  explicit emitter(detail::item_list<T>& items) noexcept : items_{items} {}

  /// Hands the item on to the next stage.
  void operator()(T item) {
    // Apart from the growth, an item that is built for this call can stay in registers.
    if constexpr (std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>) {
      if (items_.size() == items_.capacity()) items_.reserve(2 * items_.size() + 1);
      if (items_.end() == items_.begin() + items_.capacity()) __builtin_unreachable();
    }
    items_.push_back(std::move(item));
  }

private:
  detail::item_list<T>& items_;
};

/// One key of a keyed stage. Valid during the call that it is passed to.
template <class Key, class State>
struct key_state {
  /// As the key function gave it.
  const Key& key;
  /// A new key's is `State{}`.
  State& state;
  /// Set by `erase`.
  bool erased = false;
  /// If the handler has an `on_timer`: the time of this item, or of this timer.
  event_time time{};
  /// For libcomm alone.
  std::set<event_time>* timers = nullptr;

  /// Forgets the key and its timers after this call; its next item starts from a new state.
  void erase() noexcept { erased = true; }
  /// Has the handler's `on_timer` called for this key once all items up to `when` have come. Equal times are one timer.
  void set_timer(event_time when) {
    if (timers == nullptr) throw error{errc::invalid_argument, "it sets a timer, but has no member on_timer"};
    timers->insert(when);
  }
  /// Does nothing if there is no such timer.
  void cancel_timer(event_time when) {
    if (timers != nullptr) timers->erase(when);
  }
};

/// Sums over a stage's replicas.
struct stage_figures {
  /// The stage's.
  std::string name;
  /// Their number.
  int replicas = 1;
  /// The items that it has taken.
  std::uint64_t items_in = 0;
  /// Those that it has given.
  std::uint64_t items_out = 0;
  /// In its function.
  duration busy{};
  /// Waiting for input.
  duration starved{};
  /// Waiting for the next stage.
  duration blocked{};
  /// The items that a `drop_oldest` before this stage has dropped.
  std::uint64_t dropped = 0;
};

/// How a pipeline ended. Every living rank of it gets the same.
struct pipeline_report {
  /// Success, or the first failure.
  status outcome;
  /// The first sink that stopped early, if one did. That is no failure.
  std::string stopped_by;
  /// From its start on all ranks to its end.
  duration elapsed{};
  /// Since the last recovery.
  std::vector<stage_figures> stages;
  /// The checkpoints that it has taken, and how often it has gone back to one in this job.
  std::uint64_t checkpoints = 0;
  /// See `checkpoints`.
  std::uint64_t recoveries = 0;
  /// This rank was the plan's rank 0 at the end.
  bool is_first = false;
  /// What each `fold`, `collect` and `count` has given, by the stage's name. `plan_for::value_in` reads it.
  std::map<std::string, std::any> values{};

  /// A line for each stage, with the busiest marked.
  [[nodiscard]] std::string table() const;
};

/// For `plan::with`.
struct pipeline_options {
  /// The ranks of the team that run the plan; empty means all. The first is the plan's rank 0.
  std::vector<int> ranks{};
  /// Tells apart plans that run at the same time and have the same rank 0.
  std::string name{};
  /// A line on standard error while the plan runs, if that is a terminal.
  bool progress = true;
  /// Prints the table of figures on standard error at the end.
  bool table = false;
  /// The time between checkpoints, which let the plan outlive any rank. With a `directory` the default is a second.
  any_duration checkpoint_every{};
  /// Unless empty, checkpoints are stored here, and outlive the job. All ranks must see the same directory.
  std::string directory{};
};

}  // namespace comm
