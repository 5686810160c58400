// A plan laid out on ranks. Every rank works out the same.
#pragma once

#include <set>

#include <comm/detail/stage_body.hpp>

namespace comm::detail {

/// A batch ends with the item that reaches either figure.
inline constexpr extent largest_batch{4096, std::size_t{64} << 10};
inline constexpr std::size_t largest_window = 1 << 16;
/// Batches are sized to take about this long: enough to dwarf a message, and little for the rank to be deaf.
inline constexpr duration batch_time = std::chrono::milliseconds{1};

enum class link_kind : std::uint8_t {
  /// Every replica of one stage has a lane to every replica of the next.
  exchange,
  /// Each has a lane to the one on its own rank.
  forward,
  /// One actor runs both stages.
  fused,
};

struct edge {
  std::size_t from = 0;
  std::size_t port = 0;
  std::size_t to = 0;
  routing route{};
  /// Its items have their event time with them, and watermarks between them.
  bool is_timed = false;
  link_kind link = link_kind::exchange;
};

struct placed_stage {
  std::shared_ptr<const stage_spec> spec;
  /// For each replica, its rank's place in `plan_layout::ranks`.
  std::vector<std::size_t> places{};
  /// The first of the actors that run it, among those of all stages.
  std::size_t first = 0;
  /// Edges.
  std::vector<std::size_t> inputs{};
  std::vector<std::size_t> outputs{};
  /// The stage whose ranks it takes; itself if it chooses its own.
  std::size_t anchor = 0;
  /// The stages that its actors run, each after the one that feeds it. Empty if it is fused to an earlier one.
  std::vector<std::size_t> chain{};
  /// For a stage that gives event time: the first of those whose watermarks meet its own, if any do.
  std::optional<std::size_t> clock_group{};
  /// That stage again: it may wait for the others of its group, or be taken for idle.
  bool keeps_pace = false;
  bool may_idle = false;

  [[nodiscard]] bool is_fed_by_key() const noexcept { return !spec->inputs.empty() && spec->inputs[0].route.key_hash; }
  /// Keeping a key's order through a retry takes keeping the whole order.
  [[nodiscard]] bool is_ordered() const noexcept {
    return places.size() > 1 && (spec->options.order == keep_order || (has_retry() && is_fed_by_key()));
  }
  [[nodiscard]] bool has_retry() const noexcept { return spec->options.retries > 0; }
  /// One replica before a farm numbers its batches, and one after it, the collector, gets nothing but their results.
  [[nodiscard]] bool is_farm() const noexcept { return is_ordered() || has_retry(); }
  [[nodiscard]] bool is_source() const noexcept {
    return spec->kind == stage_kind::source || spec->kind == stage_kind::reader;
  }
  /// How many of a farm's batches may be unsettled, which bounds the collector's buffer.
  [[nodiscard]] std::size_t span() const noexcept { return 2 * spec->options.window * places.size(); }
  /// The replica on that rank.
  [[nodiscard]] std::optional<std::uint32_t> index_at(std::size_t place) const;
  [[nodiscard]] std::string label() const;
};

struct plan_layout {
  /// Throws `comm::error` if the plan makes no sense. `chosen.ranks` must list its ranks.
  plan_layout(const std::vector<stream_end>& sinks, pipeline_options chosen);

  /// The ranks that disagree on this do not run the same plan.
  [[nodiscard]] std::string fingerprint() const;
  [[nodiscard]] std::string rank_name(std::size_t place) const { return "rank " + std::to_string(ranks[place]); }
  [[nodiscard]] const placed_stage& collector_of(const placed_stage& farm) const {
    return stages[edges[farm.outputs[0]].to];
  }
  /// For each stage, whether it leads to a sink that is not among the `stopped` stages.
  [[nodiscard]] std::vector<bool> needed_stages(const std::set<std::size_t>& stopped) const;
  /// The number of streams that leave it.
  [[nodiscard]] std::size_t ports_of(const placed_stage& stage) const;
  [[nodiscard]] bool takes_time(const placed_stage& stage) const {
    return !stage.inputs.empty() && edges[stage.inputs[0]].is_timed;
  }
  /// The edges that leave the stage's chain.
  [[nodiscard]] std::vector<std::size_t> exits_of(const placed_stage& head) const;
  [[nodiscard]] bool has_checkpoints() const noexcept { return options.checkpoint_every != duration{}; }

  pipeline_options options;
  std::vector<int> ranks;
  /// The user's, each after its inputs, and then the relays that farms need.
  std::vector<placed_stage> stages;
  std::size_t users_stages = 0;
  std::vector<edge> edges;
  /// The number of actors that run stages.
  std::size_t replicas = 0;

private:
  std::size_t add(const std::shared_ptr<const stage_spec>& spec);
  void connect(edge link);
  void mark_timed_edges();
  void group_clocks();

  // placement.cpp
  [[nodiscard]] bool follows_its_input(const placed_stage& stage) const;
  void place();
  std::size_t add_relay(std::string name, item_type type, std::size_t window);
  void enclose_farm(std::size_t farm);
  [[nodiscard]] link_kind link_for(const edge& link) const;
  void fuse();
};

/// The plan's ranks in the team: those of `options`, or else all. Throws `comm::error`.
std::vector<int> ranks_of_plan(const pipeline_options& options, int team_size);

std::string name_of(const item_type& type);

}  // namespace comm::detail
