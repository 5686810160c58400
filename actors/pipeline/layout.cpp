#include "actors/pipeline/layout.hpp"

#include <boost/core/demangle.hpp>
#include <numeric>

#include "actors/pipeline/plan_checks.hpp"

namespace comm::detail {

key_hasher both_keys(key_hasher first, key_hasher second) {
  if (!first || !second) return first ? first : second;
  return [first = std::move(first), second = std::move(second)](batch& items, std::size_t from,
                                                                std::span<std::size_t> hashes) {
    std::vector<std::size_t> others(hashes.size());
    first(items, from, hashes);
    second(items, from, others);
    if (!std::ranges::equal(hashes, others))
      throw error{errc::invalid_argument,
                  "the next stage is fed by two key functions, which give an item different keys"};
  };
}

std::string name_of(const item_type& type) {
  return type.id != nullptr ? boost::core::demangle(type.id->name()) : "nothing";
}

std::optional<std::uint32_t> placed_stage::index_at(std::size_t place) const {
  const auto found = std::ranges::find(places, place);
  if (found == places.end()) return std::nullopt;
  return found - places.begin();
}

std::string placed_stage::label() const {
  const bool is_channel = spec->kind == stage_kind::channel_in || spec->kind == stage_kind::channel_out;
  return (is_channel ? "channel \"" : "stage \"") + spec->name + '"';
}

std::vector<int> ranks_of_plan(const pipeline_options& options, int team_size) {
  std::vector<int> ranks = options.ranks;
  if (ranks.empty())
    for (int rank = 0; rank < team_size; ++rank) ranks.push_back(rank);
  for (std::set<int> seen; const int rank : ranks)
    if (rank < 0 || rank >= team_size || !seen.insert(rank).second)
      throw error{errc::invalid_argument, "the plan names rank " + std::to_string(rank) +
                                              ", but each of its ranks must be one of 0 to " +
                                              std::to_string(team_size - 1) + ", once"};
  return ranks;
}

plan_layout::plan_layout(const std::vector<stream_end>& sinks, pipeline_options chosen)
    : options{std::move(chosen)}, ranks{options.ranks} {
  if (!options.directory.empty() && !has_checkpoints()) options.checkpoint_every = std::chrono::seconds{1};
  for (const auto& each : sinks) add(each.stage);
  users_stages = stages.size();
  check_stages(*this);
  mark_timed_edges();
  place();
  check_local_items(*this);
  for (std::size_t stage = 0; stage < users_stages; ++stage)
    if (stages[stage].is_farm()) enclose_farm(stage);
  fuse();
  group_clocks();
}

std::size_t plan_layout::add(const std::shared_ptr<const stage_spec>& spec) {
  if (const auto known = std::ranges::find(stages, spec, &placed_stage::spec); known != stages.end())
    return known - stages.begin();
  std::vector<std::size_t> senders;
  for (const auto& input : spec->inputs) senders.push_back(add(input.stage));
  stages.push_back({.spec = spec, .anchor = stages.size()});
  for (std::size_t i = 0; i < senders.size(); ++i)
    connect({senders[i], spec->inputs[i].port, stages.size() - 1, spec->inputs[i].route});
  return stages.size() - 1;
}

void plan_layout::connect(edge link) {
  stages[link.from].outputs.push_back(edges.size());
  stages[link.to].inputs.push_back(edges.size());
  edges.push_back(std::move(link));
}

/// Times travel only as far as a stage uses them.
void plan_layout::mark_timed_edges() {
  for (std::size_t at = stages.size(); at-- != 0;) {
    const placed_stage& stage = stages[at];
    const auto wants = [&](std::size_t each) { return edges[each].is_timed; };
    const bool passes_on = stage.spec->kind != stage_kind::timed && std::ranges::any_of(stage.outputs, wants);
    for (const std::size_t input : stage.inputs) edges[input].is_timed = stage.spec->uses_time || passes_on;
  }
}

void plan_layout::group_clocks() {
  // Stages that timed edges join, whichever way, share their time.
  std::vector<std::size_t> group(stages.size());
  std::iota(group.begin(), group.end(), 0);
  for (const edge& each : edges)
    if (each.is_timed) std::ranges::replace(group, std::size_t{group[each.to]}, std::size_t{group[each.from]});

  std::vector<bool> is_live(users_stages);
  std::map<std::size_t, std::vector<std::size_t>> members;
  for (std::size_t at = 0; at < users_stages; ++at) {
    const stage_spec& spec = *stages[at].spec;
    is_live[at] = spec.kind == stage_kind::source || spec.kind == stage_kind::channel_in;
    for (const stream_end& input : spec.inputs)
      is_live[at] =
          is_live[at] || is_live[std::ranges::find(stages, input.stage, &placed_stage::spec) - stages.begin()];
    const auto is_timed = [&](std::size_t each) { return edges[each].is_timed; };
    if (spec.kind == stage_kind::timed && std::ranges::any_of(stages[at].outputs, is_timed))
      members[group[at]].push_back(at);
  }

  // A stage that waits must not keep items from the one that it waits for.
  const auto is_alone_at_source = [&](std::size_t timed) {
    const auto is_timed = [&](std::size_t each) { return stages[each].spec->kind == stage_kind::timed; };
    return std::ranges::any_of(stages, [&](const placed_stage& head) {
      return head.is_source() && std::ranges::count(head.chain, timed) != 0 &&
             std::ranges::count_if(head.chain, is_timed) == 1;
    });
  };
  const bool can_keep_pace = std::ranges::all_of(
      members, [&](const auto& each) { return std::ranges::all_of(each.second, is_alone_at_source); });
  for (const auto& [number, list] : members) {
    if (list.size() == 1 && stages[list[0]].places.size() == 1) continue;
    for (const std::size_t each : list) {
      stages[each].clock_group = list[0];
      stages[each].keeps_pace = can_keep_pace;
      stages[each].may_idle = is_live[each] && stages[each].spec->time.idle > duration{};
    }
  }
}

std::size_t plan_layout::ports_of(const placed_stage& stage) const {
  const stage_kind kind = stage.spec->kind;
  if (kind == stage_kind::sink || kind == stage_kind::fold) return 0;
  return std::ranges::any_of(stage.outputs, [&](std::size_t each) { return edges[each].port == 1; }) ? 2 : 1;
}

std::vector<std::size_t> plan_layout::exits_of(const placed_stage& head) const {
  std::vector<std::size_t> exits;
  for (const std::size_t member : head.chain)
    for (const std::size_t output : stages[member].outputs)
      if (edges[output].link != link_kind::fused) exits.push_back(output);
  return exits;
}

std::vector<bool> plan_layout::needed_stages(const std::set<std::size_t>& stopped) const {
  std::vector<bool> needed(stages.size());
  std::vector<std::size_t> reached;
  for (std::size_t stage = 0; stage < stages.size(); ++stage)
    if (stages[stage].outputs.empty() && !stopped.contains(stage)) reached.push_back(stage);
  while (!reached.empty()) {
    const std::size_t stage = reached.back();
    reached.pop_back();
    if (needed[stage]) continue;
    needed[stage] = true;
    for (const std::size_t input : stages[stage].inputs) reached.push_back(edges[input].from);
  }
  return needed;
}

std::string plan_layout::fingerprint() const {
  byte_writer out;
  for (const int rank : ranks) out.put(rank);
  out.put(options.checkpoint_every);
  out.put(options.directory.empty());
  for (const auto& each : edges)
    out.put(std::array<std::size_t, 6>{each.from, each.port, each.to, static_cast<std::size_t>(each.link),
                                       each.route.is_broadcast, each.route.backlog});
  for (const auto& each : stages) {
    const stage_spec& spec = *each.spec;
    out.put_text(spec.name);
    out.put_text(name_of(spec.gives));
    out.put_text(spec.parameters);
    out.put(spec.kind);
    out.put(spec.options.window);
    out.put(spec.options.feed);
    out.put(spec.options.retries);
    out.put(spec.options.tick);
    out.put(each.is_fed_by_key());
    out.put(each.is_ordered());
    out.put_block(std::as_bytes(std::span{each.places}));
  }
  return text_of(out.view());
}

}  // namespace comm::detail
