// What a pipeline's stages are given, and what is said of them. <comm/pipeline.hpp> includes it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <type_traits>
#include <vector>

#include <comm/settings.hpp>

namespace comm {

/// Where a stage runs, one replica on each rank. The numbers count within the ranks of the plan.
struct rank_choice {
  enum class rule { one, listed, rest, all };

  /// Rank 0 for a source or a sink; the other such stages are dealt to the other ranks.
  rule by = rule::one;
  std::vector<int> listed;
};

/// The ranks that hold no unreplicated stage; failing that, all but rank 0; failing that, rank 0.
inline const rank_choice rest{rank_choice::rule::rest, {}};
inline const rank_choice every_rank{rank_choice::rule::all, {}};
/// The numbers wrap around, so that the plan also runs on fewer ranks.
inline rank_choice on_ranks(std::vector<int> ranks) {
  return {rank_choice::rule::listed, std::move(ranks)};
}

enum class ordering { any, input };
/// The next stage gets the results in the order of this stage's input, whichever replica made them.
inline constexpr ordering keep_order = ordering::input;

/// Which replica gets an item, unless the stream has a key.
enum class feeding { on_demand, in_turn };
inline constexpr feeding on_demand = feeding::on_demand;
inline constexpr feeding in_turn = feeding::in_turn;

struct stage_options {
  rank_choice ranks{};
  /// How many batches each sender may have waiting at each replica.
  std::size_t window = 8;
  ordering order = ordering::any;
  feeding feed = feeding::on_demand;
  /// How often an item may be redone after its replica's rank has died. For stages without state or `flush`.
  int retries = 0;
  /// How often a keyed stage's `tick` is called.
  any_duration tick{};
  /// Gives each replica a thread, as sources and sinks have anyway. Otherwise it runs on its rank's loop.
  bool blocking = false;
};

/// What a factory is told.
struct replica {
  int index = 0;
  int count = 1;
  /// In the team.
  int rank = 0;
};

/// In place of a stage's function: `make()` or `make(const comm::replica&)` gives it, once for each replica, on that
/// replica's rank and thread. What it gives need not be movable.
template <class Make>
struct factory {
  Make make;
};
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
  explicit emitter(detail::item_list<T>& items) noexcept : items_{items} {}

  void operator()(T item) { items_.push_back(std::move(item)); }

private:
  detail::item_list<T>& items_;
};

/// One key of a keyed stage. Valid during the call that it is passed to.
template <class Key, class State>
struct key_state {
  const Key& key;
  State& state;
  bool erased = false;

  /// Forgets the key after this call; its next item starts from a new state.
  void erase() noexcept { erased = true; }
};

/// Sums over a stage's replicas.
struct stage_figures {
  std::string name;
  int replicas = 1;
  std::uint64_t items_in = 0;
  std::uint64_t items_out = 0;
  duration busy{};
  /// Waiting for input.
  duration starved{};
  /// Waiting for the next stage.
  duration blocked{};
};

/// How a pipeline ended. Every living rank of it gets the same.
struct pipeline_report {
  status outcome;
  /// The first sink that stopped early, if one did. That is no failure.
  std::string stopped_by;
  duration elapsed{};
  std::vector<stage_figures> stages;

  /// A line for each stage, with the busiest marked.
  [[nodiscard]] std::string table() const;
};

struct pipeline_options {
  /// The ranks of the team that run the plan; empty means all. The first is the plan's rank 0.
  std::vector<int> ranks{};
  /// Tells apart plans that run at the same time and have the same rank 0.
  std::string name{};
  /// A line on standard error while the plan runs, if that is a terminal.
  bool progress = true;
  /// Prints the table of figures on standard error at the end.
  bool table = false;
};

}  // namespace comm
