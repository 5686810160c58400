// A plan laid out on ranks. Every rank works out the same.
#pragma once

#include <set>

#include <comm/detail/stage_bodies.hpp>

namespace comm::detail {

/// A batch ends with the item that reaches either figure.
inline constexpr extent largest_batch{4096, std::size_t{64} << 10};
inline constexpr std::size_t largest_window = 1 << 16;

/// Every replica of `from` has a lane to every replica of `to`.
struct edge {
  std::size_t from = 0;
  std::size_t port = 0;
  std::size_t to = 0;
  /// Set if the key of an item decides its lane.
  key_hasher key_hash{};
};

struct placed_stage {
  std::shared_ptr<const stage_spec> spec;
  /// For each replica, its rank's place in `plan_layout::ranks`.
  std::vector<std::size_t> places{};
  /// Its first replica among those of all stages.
  std::size_t first = 0;
  /// Edges.
  std::vector<std::size_t> inputs{};
  std::vector<std::size_t> outputs{};

  [[nodiscard]] bool is_fed_by_key() const noexcept { return !spec->inputs.empty() && spec->inputs[0].key_hash; }
  /// Keeping a key's order through a retry takes keeping the whole order.
  [[nodiscard]] bool is_ordered() const noexcept {
    return places.size() > 1 && (spec->options.order == keep_order || (has_retry() && is_fed_by_key()));
  }
  [[nodiscard]] bool has_retry() const noexcept { return spec->options.retries > 0; }
  /// One replica before a farm numbers its batches, and one after it, the collector, gets nothing but their results.
  [[nodiscard]] bool is_farm() const noexcept { return is_ordered() || has_retry(); }
  /// How many of a farm's batches may be unsettled, which bounds the collector's buffer.
  [[nodiscard]] std::size_t span() const noexcept { return 2 * spec->options.window * places.size(); }
  [[nodiscard]] std::size_t ports() const noexcept;
  [[nodiscard]] std::string label() const;
};

struct plan_layout {
  /// Throws `comm::error` if the plan makes no sense.
  plan_layout(const std::vector<stream_end>& sinks, pipeline_options chosen, int team_size);

  /// The ranks that disagree on this do not run the same plan.
  [[nodiscard]] std::string fingerprint() const;
  [[nodiscard]] std::string rank_name(std::size_t place) const { return "rank " + std::to_string(ranks[place]); }
  [[nodiscard]] const placed_stage& collector_of(const placed_stage& farm) const {
    return stages[edges[farm.outputs[0]].to];
  }
  /// For each stage, whether it leads to a sink that is not among the `stopped` stages.
  [[nodiscard]] std::vector<bool> needed_stages(const std::set<std::size_t>& stopped) const;

  pipeline_options options;
  /// In the team.
  std::vector<int> ranks;
  /// The user's, each after its inputs, and then the relays that farms need.
  std::vector<placed_stage> stages;
  std::size_t users_stages = 0;
  std::vector<edge> edges;
  std::size_t replicas = 0;

private:
  std::size_t add(const std::shared_ptr<const stage_spec>& spec);
  void connect(edge link);
  void check(const placed_stage& stage) const;
  void place();
  std::size_t add_relay(std::string name, item_type type, std::size_t window);
  void enclose_farm(std::size_t farm);
};

std::string name_of(const item_type& type);

}  // namespace comm::detail
