// Which ranks run each stage, and which stages one actor runs together.
#include <numeric>

#include "actors/pipeline/layout.hpp"

namespace comm::detail {
namespace {

using rule = rank_choice::rule;

const std::size_t default_window = stage_options{}.window;

bool is_terminal(stage_kind kind) {
  return kind == stage_kind::source || kind == stage_kind::reader || kind == stage_kind::sink ||
         kind == stage_kind::fold || kind == stage_kind::channel_in || kind == stage_kind::channel_out;
}

bool is_single(const rank_choice& choice) {
  return choice.by == rule::one || choice.listed.size() == 1;
}

/// Any replica of the next stage would do for an item.
bool is_plain(const routing& route, const stage_options& next) {
  return !route.key_hash && !route.is_broadcast && next.feed == on_demand;
}

std::vector<std::size_t> places_from(std::size_t first, std::size_t end) {
  std::vector<std::size_t> places(end - first);
  std::iota(places.begin(), places.end(), first);
  return places;
}

}  // namespace

bool plan_layout::follows_its_input(const placed_stage& stage) const {
  const stage_spec& spec = *stage.spec;
  if (spec.options.ranks.by != rule::one || stage.inputs.empty()) return false;
  const placed_stage& anchor = stages[stages[edges[stage.inputs[0]].from].anchor];
  const bool is_anchor_single = is_single(anchor.spec->options.ranks);
  if (spec.place == affinity::spread) return !is_anchor_single;
  if (stage.inputs.size() != 1) return false;
  if (spec.place == affinity::follower) return true;
  const bool can_be_replicated = spec.place == affinity::stateless && spec.options.order == ordering::any &&
                                 spec.options.retries == 0 && is_plain(spec.inputs[0].route, spec.options);
  if (spec.takes.layout == nullptr) return is_anchor_single || can_be_replicated;
  const auto leads = [](const stage_spec& other) {
    return other.kind == stage_kind::reader || other.place == affinity::spread || other.place == affinity::follower;
  };
  return can_be_replicated && spec.options.fuse && (leads(*anchor.spec) || leads(*spec.inputs[0].stage));
}

void plan_layout::place() {
  std::set<std::size_t> on_first_rank;
  for (placed_stage& stage : stages) {
    if (follows_its_input(stage)) stage.anchor = stages[edges[stage.inputs[0]].from].anchor;
    if (is_terminal(stage.spec->kind)) on_first_rank.insert(stage.anchor);
  }
  const std::size_t count = ranks.size();
  std::vector<std::size_t> spare = places_from(0, count);
  for (std::size_t at = 0, dealt = 0; at < stages.size(); ++at) {
    placed_stage& stage = stages[at];
    const rank_choice& choice = stage.spec->options.ranks;
    if (stage.anchor != at) continue;
    if (choice.by == rule::one)
      stage.places = {on_first_rank.contains(at) || count == 1 ? 0 : 1 + dealt++ % (count - 1)};
    for (const std::size_t rank : choice.listed)
      if (std::ranges::count(stage.places, rank % count) == 0) stage.places.push_back(rank % count);
    if (stage.places.size() == 1) std::erase(spare, stage.places[0]);
  }
  if (spare.empty()) spare = places_from(count == 1 ? 0 : 1, count);
  for (auto& stage : stages) {
    if (stage.spec->options.ranks.by == rule::rest) stage.places = spare;
    if (stage.spec->options.ranks.by == rule::all) stage.places = places_from(0, count);
    stage.places = std::vector{stages[stage.anchor].places};
  }
}

std::size_t plan_layout::add_relay(std::string name, item_type type, std::size_t window) {
  const stage_spec relay{std::move(name), stage_kind::relay, {.window = window}, type, type};
  stages.push_back({.spec = std::make_shared<const stage_spec>(relay), .places = {0}, .anchor = stages.size()});
  return stages.size() - 1;
}

void plan_layout::enclose_farm(std::size_t farm) {
  const auto spec = stages[farm].spec;
  const auto is_lone = [&](std::size_t stage) { return stages[stage].places.size() == 1 && !stages[stage].is_farm(); };
  if (const auto inputs = stages[farm].inputs; inputs.size() != 1 || !is_lone(edges[inputs[0]].from)) {
    const std::size_t relay = add_relay("before " + spec->name, spec->takes, spec->options.window);
    stages[relay].inputs = std::exchange(stages[farm].inputs, {});
    // The relay cannot tell the merged streams apart, so their key functions must agree.
    key_hasher key_hash;
    for (const std::size_t each : inputs) {
      edges[each].to = relay;
      key_hash = both_keys(std::move(key_hash), std::exchange(edges[each].route.key_hash, {}));
    }
    connect({relay, 0, farm, {std::move(key_hash)}, edges[inputs[0]].is_timed});
  }
  const auto outputs = stages[farm].outputs;
  const std::size_t next = edges[outputs[0]].to;
  // A collector takes all the results that come, so it could not keep to a smaller window that it was given.
  const std::size_t window = stages[next].spec->options.window;
  const bool is_narrow = window != default_window && window < stages[farm].span();
  if (outputs.size() != 1 || !is_lone(next) || stages[next].inputs.size() != 1 || is_narrow ||
      edges[outputs[0]].route.backlog != 0) {
    const std::size_t relay = add_relay("after " + spec->name, spec->gives, spec->options.window);
    stages[relay].outputs = std::exchange(stages[farm].outputs, {});
    for (const std::size_t each : outputs) edges[each].from = relay;
    connect({farm, 0, relay, {}, std::ranges::any_of(outputs, [&](std::size_t each) { return edges[each].is_timed; })});
  }
}

link_kind plan_layout::link_for(const edge& link) const {
  const placed_stage& from = stages[link.from];
  const placed_stage& to = stages[link.to];
  const stage_spec& spec = *to.spec;
  if (from.places != to.places || from.is_farm() || to.is_farm() || to.inputs.size() != 1) return link_kind::exchange;
  if (to.places.size() > 1 && !is_plain(link.route, spec.options)) return link_kind::exchange;
  const bool wants_queue = !spec.options.fuse || spec.options.window != default_window || link.route.backlog != 0;
  const bool must_stay = spec.takes.layout == nullptr || spec.place == affinity::follower;
  if (wants_queue) return must_stay ? link_kind::forward : link_kind::exchange;
  if (spec.options.blocking || spec.kind == stage_kind::sink || spec.kind == stage_kind::channel_out)
    return link_kind::forward;
  // What was meant for the loop stays there, unless the plan has put it beside a stage with a thread.
  const bool leaves_thread = from.spec->options.blocking && from.spec->kind != stage_kind::source;
  return leaves_thread && to.anchor != from.anchor ? link_kind::forward : link_kind::fused;
}

void plan_layout::fuse() {
  for (edge& each : edges) each.link = link_for(each);
  for (std::size_t at = 0; at < stages.size(); ++at) {
    placed_stage& head = stages[at];
    if (!head.inputs.empty() && edges[head.inputs[0]].link == link_kind::fused) continue;
    head.chain = {at};
    for (std::size_t i = 0; i < head.chain.size(); ++i) {
      stages[head.chain[i]].first = replicas;
      for (const std::size_t output : stages[head.chain[i]].outputs)
        if (edges[output].link == link_kind::fused) head.chain.push_back(edges[output].to);
    }
    replicas += head.places.size();
  }
}

}  // namespace comm::detail
