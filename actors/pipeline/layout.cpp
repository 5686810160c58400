#include "actors/pipeline/layout.hpp"

#include <boost/core/demangle.hpp>
#include <numeric>

namespace comm::detail {
namespace {

using rule = rank_choice::rule;

const std::size_t default_window = stage_options{}.window;

bool is_terminal(stage_kind kind) {
  return kind == stage_kind::source || kind == stage_kind::sink || kind == stage_kind::channel_in ||
         kind == stage_kind::channel_out;
}

std::vector<std::size_t> places_from(std::size_t first, std::size_t end) {
  std::vector<std::size_t> places(end - first);
  std::iota(places.begin(), places.end(), first);
  return places;
}

}  // namespace

key_hasher both_keys(key_hasher first, key_hasher second) {
  if (!first || !second) return first ? first : second;
  return [first = std::move(first), second = std::move(second)](batch& items, std::size_t place) {
    const std::size_t hash = first(items, place);
    if (hash != second(items, place))
      throw error{errc::invalid_argument,
                  "the next stage is fed by two key functions, which give an item different keys"};
    return hash;
  };
}

std::string name_of(const item_type& type) {
  return type.id != nullptr ? boost::core::demangle(type.id->name()) : "nothing";
}

std::size_t placed_stage::ports() const noexcept {
  if (spec->kind == stage_kind::sink) return 0;
  return spec->kind == stage_kind::split ? 2 : 1;
}

std::string placed_stage::label() const {
  const bool is_channel = spec->kind == stage_kind::channel_in || spec->kind == stage_kind::channel_out;
  return (is_channel ? "channel \"" : "stage \"") + spec->name + '"';
}

plan_layout::plan_layout(const std::vector<stream_end>& sinks, pipeline_options chosen, int team_size)
    : options{std::move(chosen)}, ranks{options.ranks} {
  if (ranks.empty())
    for (int rank = 0; rank < team_size; ++rank) ranks.push_back(rank);
  for (std::set<int> seen; const int rank : ranks)
    if (rank < 0 || rank >= team_size || !seen.insert(rank).second)
      throw error{errc::invalid_argument, "the plan names rank " + std::to_string(rank) +
                                              ", but each of its ranks must be one of 0 to " +
                                              std::to_string(team_size - 1) + ", once"};
  for (const auto& each : sinks) add(each.stage);
  users_stages = stages.size();
  for (const auto& each : stages) check(each);
  place();
  for (std::size_t stage = 0; stage < users_stages; ++stage)
    if (stages[stage].is_farm()) enclose_farm(stage);
  for (auto& each : stages) each.first = std::exchange(replicas, replicas + each.places.size());
}

std::size_t plan_layout::add(const std::shared_ptr<const stage_spec>& spec) {
  if (const auto known = std::ranges::find(stages, spec, &placed_stage::spec); known != stages.end())
    return known - stages.begin();
  std::vector<std::size_t> senders;
  for (const auto& input : spec->inputs) senders.push_back(add(input.stage));
  stages.push_back({spec});
  for (std::size_t i = 0; i < senders.size(); ++i)
    connect({senders[i], spec->inputs[i].port, stages.size() - 1, spec->inputs[i].key_hash});
  return stages.size() - 1;
}

void plan_layout::connect(edge link) {
  stages[link.from].outputs.push_back(edges.size());
  stages[link.to].inputs.push_back(edges.size());
  edges.push_back(std::move(link));
}

void plan_layout::check(const placed_stage& stage) const {
  const auto require = [&](bool condition, const char* otherwise) {
    if (!condition) throw error{errc::invalid_argument, stage.label() + ' ' + otherwise};
  };
  const stage_kind kind = stage.spec->kind;
  const stage_options& chosen = stage.spec->options;
  require(std::ranges::count(stages, stage.label(), &placed_stage::label) == 1, "is in the plan twice: rename one");
  require(chosen.window >= 1 && chosen.window <= largest_window, "needs a window of 1 to 65536");
  require(chosen.retries >= 0, "has a negative number of retries");
  require(chosen.retries == 0 || kind == stage_kind::stateless, "cannot retry: only a map, filter or flat_map can");
  require(chosen.retries == 0 || !stage.spec->has_flush,
          "cannot retry: what its function holds for its flush would be lost with a rank");
  require(chosen.order != keep_order || kind == stage_kind::stateless || kind == stage_kind::keyed,
          "cannot keep the order: ask that of a replicated map, filter, flat_map or keyed stage");
  require(chosen.tick == duration{} || kind == stage_kind::keyed, "cannot have a tick: only a keyed stage can");
  require(chosen.tick >= duration{}, "has a negative tick");
  require(chosen.feed == on_demand || !stage.is_fed_by_key(), "cannot be fed both by key and in turn");
  require(chosen.feed == on_demand || !stage.inputs.empty(), "cannot be fed in turn: ask that of the stage after it");
  require(chosen.window == default_window || kind != stage_kind::source,
          "cannot have a window: give it to the stage after it");
  for (const stream_end& input : stage.spec->inputs)
    require(static_cast<bool>(input.key_hash) == stage.is_fed_by_key(),
            "is fed by key from only some of its merged streams: call by_key after merge");
  const auto& listed = chosen.ranks.listed;
  require(chosen.ranks.by != rule::listed || (!listed.empty() && std::ranges::min(listed) >= 0),
          "needs at least one rank, and no negative one");
  if (kind == stage_kind::channel_in || kind == stage_kind::channel_out) {
    require(chosen.ranks.by == rule::one || listed.size() == 1, "cannot be replicated");
    require(!chosen.blocking, "cannot be blocking: it has no function");
  }
  for (std::size_t port = 0; kind == stage_kind::split && port < stage.ports(); ++port)
    require(std::ranges::any_of(stage.outputs, [&](std::size_t each) { return edges[each].port == port; }),
            "has a branch that leads to no sink");
}

void plan_layout::place() {
  const std::size_t count = ranks.size();
  std::vector<std::size_t> spare = places_from(0, count);
  std::size_t dealt = 0;
  for (auto& stage : stages) {
    const rank_choice& choice = stage.spec->options.ranks;
    if (choice.by == rule::one)
      stage.places = {is_terminal(stage.spec->kind) || count == 1 ? 0 : 1 + dealt++ % (count - 1)};
    for (const std::size_t rank : choice.listed)
      if (std::ranges::count(stage.places, rank % count) == 0) stage.places.push_back(rank % count);
    if (stage.places.size() == 1) std::erase(spare, stage.places[0]);
  }
  if (spare.empty()) spare = places_from(count == 1 ? 0 : 1, count);
  for (auto& stage : stages) {
    if (stage.spec->options.ranks.by == rule::rest) stage.places = spare;
    if (stage.spec->options.ranks.by == rule::all) stage.places = places_from(0, count);
  }
}

std::size_t plan_layout::add_relay(std::string name, item_type type, std::size_t window) {
  const stage_spec relay{std::move(name), stage_kind::relay, {.window = window}, type, type};
  stages.push_back({std::make_shared<const stage_spec>(relay), {0}});
  return stages.size() - 1;
}

void plan_layout::enclose_farm(std::size_t farm) {
  const auto spec = stages[farm].spec;
  const auto is_plain = [&](std::size_t stage) { return stages[stage].places.size() == 1 && !stages[stage].is_farm(); };
  if (const auto inputs = stages[farm].inputs; inputs.size() != 1 || !is_plain(edges[inputs[0]].from)) {
    const std::size_t relay = add_relay("before " + spec->name, spec->takes, spec->options.window);
    stages[relay].inputs = std::exchange(stages[farm].inputs, {});
    // The relay cannot tell the merged streams apart, so their key functions must agree.
    key_hasher key_hash;
    for (const std::size_t each : inputs) {
      edges[each].to = relay;
      key_hash = both_keys(std::move(key_hash), std::exchange(edges[each].key_hash, {}));
    }
    connect({relay, 0, farm, std::move(key_hash)});
  }
  const auto outputs = stages[farm].outputs;
  const std::size_t next = edges[outputs[0]].to;
  // A collector takes all the results that come, so it could not keep to a smaller window that it was given.
  const std::size_t window = stages[next].spec->options.window;
  const bool is_narrow = window != default_window && window < stages[farm].span();
  if (outputs.size() != 1 || !is_plain(next) || stages[next].inputs.size() != 1 || is_narrow) {
    const std::size_t relay = add_relay("after " + spec->name, spec->gives, spec->options.window);
    stages[relay].outputs = std::exchange(stages[farm].outputs, {});
    for (const std::size_t each : outputs) edges[each].from = relay;
    connect({farm, 0, relay});
  }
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
  for (const auto& each : edges) out.put(std::array{each.from, each.port, each.to});
  for (const auto& each : stages) {
    const stage_spec& spec = *each.spec;
    out.put_text(spec.name);
    out.put_text(name_of(spec.gives));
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
