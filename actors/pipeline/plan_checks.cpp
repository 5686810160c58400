#include "actors/pipeline/plan_checks.hpp"

#include <filesystem>

#include <comm/detail/line_input.hpp>

namespace comm::detail {
namespace {

using rule = rank_choice::rule;

struct requirement {
  void operator()(bool condition, std::string_view otherwise) const {
    if (!condition) throw error{errc::invalid_argument, stage.label() + ' ' + std::string{otherwise}};
  }

  const placed_stage& stage;
};

std::size_t readers_of(const plan_layout& plan, const placed_stage& stage, std::size_t port) {
  return std::ranges::count_if(stage.outputs, [&](std::size_t each) { return plan.edges[each].port == port; });
}

void check_options(const plan_layout& plan, const placed_stage& stage) {
  const requirement require{stage};
  const stage_kind kind = stage.spec->kind;
  const stage_options& chosen = stage.spec->options;
  require(std::ranges::count(plan.stages, stage.label(), &placed_stage::label) == 1,
          "is in the plan twice: rename one");
  require(chosen.window >= 1 && chosen.window <= largest_window, "needs a window of 1 to 65536");
  require(chosen.retries >= 0, "has a negative number of retries");
  require(chosen.retries == 0 || kind == stage_kind::stateless, "cannot retry: only a map, filter or flat_map can");
  require(chosen.retries == 0 || !stage.spec->has_flush,
          "cannot retry: what its function holds for its flush would be lost with a rank");
  require(chosen.order != keep_order || kind == stage_kind::stateless || kind == stage_kind::keyed,
          "cannot keep the order: ask that of a replicated map, filter, flat_map or keyed stage");
  require(chosen.tick == duration{} || kind == stage_kind::keyed || kind == stage_kind::combiner,
          "cannot have a tick: only a keyed stage can");
  require(chosen.tick >= duration{}, "has a negative tick");
  require(chosen.feed == on_demand || !stage.is_fed_by_key(), "cannot be fed both by key and in turn");
  require(chosen.feed == on_demand || !stage.inputs.empty(), "cannot be fed in turn: ask that of the stage after it");
  require(chosen.window == stage_options{}.window || !stage.is_source(),
          "cannot have a window: give it to the stage after it");
  const auto& listed = chosen.ranks.listed;
  require(chosen.ranks.by != rule::listed || (!listed.empty() && std::ranges::min(listed) >= 0),
          "needs at least one rank, and no negative one");
  if (kind == stage_kind::channel_in || kind == stage_kind::channel_out) {
    require(chosen.ranks.by == rule::one || listed.size() == 1, "cannot be replicated");
    require(!chosen.blocking, "cannot be blocking: it has no function");
  }
  const bool is_unique = kind == stage_kind::fold || (kind == stage_kind::sink && !stage.spec->files.empty());
  require(!is_unique || chosen.ranks.by == rule::one || listed.size() == 1, "cannot be replicated");
  const std::size_t needed_ports = kind == stage_kind::split ? 2 : kind == stage_kind::timed ? 1 : 0;
  for (std::size_t port = 0; port < needed_ports; ++port)
    require(readers_of(plan, stage, port) != 0, "has a branch that leads to no sink");
}

void check_routes(const plan_layout& plan, const placed_stage& stage) {
  const requirement require{stage};
  const stage_spec& spec = *stage.spec;
  std::set<bool> by_key;
  for (const stream_end& input : spec.inputs) {
    if (!input.route.is_broadcast) {
      by_key.insert(static_cast<bool>(input.route.key_hash));
      continue;
    }
    require(!input.route.key_hash, "cannot be fed both by key and by broadcast");
    require(spec.options.order == ordering::any && spec.options.retries == 0,
            "cannot keep the order of a broadcast, or retry it");
    require(spec.takes.is_copyable, "is fed by broadcast, but its items cannot be copied");
  }
  require(by_key.size() < 2, "is fed by key from only some of its merged streams: call by_key after merge");
  require(spec.gives.is_copyable || (readers_of(plan, stage, 0) < 2 && readers_of(plan, stage, 1) < 2),
          "is continued twice, but its items cannot be copied: give their type an inspect, or use a std::shared_ptr");
}

void check_time(const plan_layout& plan) {
  std::vector<bool> has_time(plan.stages.size());
  for (std::size_t at = 0; at < plan.stages.size(); ++at) {
    const placed_stage& stage = plan.stages[at];
    const auto brings_time = [&](std::size_t input) {
      const edge& link = plan.edges[input];
      return plan.stages[link.from].spec->kind == stage_kind::timed ? link.port == 0 : has_time[link.from];
    };
    has_time[at] = !stage.inputs.empty() && std::ranges::all_of(stage.inputs, brings_time);
    requirement{stage}(has_time[at] || !stage.spec->uses_time,
                       "needs event time: call timed on each stream that leads to it");
  }
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  // The shell may have opened an input as standard output.
  if (a == "-" || a == "/dev/stdout") return !is_stream(b) && std::filesystem::equivalent("/dev/stdout", b, missing);
  if (is_stream(a)) return false;
  return std::filesystem::equivalent(a, b == "-" ? "/dev/stdin" : b, missing) ||
         std::filesystem::absolute(a, missing).lexically_normal() ==
             std::filesystem::absolute(b, missing).lexically_normal();
}

void check_files(const plan_layout& plan, const placed_stage& sink) {
  if (sink.spec->kind != stage_kind::sink || sink.spec->files.empty()) return;
  const std::string& output = sink.spec->files[0];
  for (const placed_stage& other : plan.stages)
    for (const std::string& path : other.spec->files)
      if (&other != &sink && is_same_file(output, path))
        requirement{sink}(false, "cannot write " + output + ": " + other.label() +
                                     (other.is_source() ? " reads that file" : " writes that file too"));
}

std::string obstacle_in(const stage_spec& spec) {
  if (spec.kind == stage_kind::channel_in || spec.kind == stage_kind::channel_out)
    return "joins it to another plan or an actor, which cannot go back with it";
  if (spec.options.retries != 0) return "has retries, which checkpoints replace";
  if (std::ranges::any_of(spec.inputs, [](const stream_end& each) { return each.route.backlog != 0; }))
    return "is behind a drop_oldest, which would drop other items the second time";
  return spec.obstacle;
}

}  // namespace

status check_replayable(const plan_layout& plan) {
  for (const placed_stage& stage : plan.stages)
    if (const std::string obstacle = obstacle_in(*stage.spec); !obstacle.empty())
      return {errc::invalid_argument, "the plan cannot have checkpoints: " + stage.label() + ' ' + obstacle};
  return {};
}

void check_stages(const plan_layout& plan) {
  for (const placed_stage& stage : plan.stages) {
    check_options(plan, stage);
    check_routes(plan, stage);
    check_files(plan, stage);
  }
  check_time(plan);
  if (plan.options.checkpoint_every < duration{})
    throw error{errc::invalid_argument, "the time between checkpoints cannot be negative"};
  if (plan.has_checkpoints()) check_replayable(plan).check();
}

/// It goes by the options and not by the ranks at hand, so that a plan that runs on one rank runs on many.
void check_local_items(const plan_layout& plan) {
  for (const edge& link : plan.edges) {
    const placed_stage& from = plan.stages[link.from];
    const placed_stage& to = plan.stages[link.to];
    if (to.spec->takes.layout != nullptr) continue;
    const rank_choice& choice = plan.stages[from.anchor].spec->options.ranks;
    const bool is_single = choice.by == rule::one || choice.listed.size() == 1;
    const bool share_ranks =
        from.anchor == to.anchor || (choice.by != rule::one && choice == plan.stages[to.anchor].spec->options.ranks);
    const auto is_plain = [&](const stage_options& chosen) {
      return chosen.retries == 0 && (is_single || chosen.order == ordering::any);
    };
    const bool is_routed =
        link.route.key_hash || link.route.is_broadcast || to.spec->options.feed == in_turn || to.inputs.size() != 1;
    requirement{to}(
        share_ranks && is_plain(from.spec->options) && is_plain(to.spec->options) && (is_single || !is_routed),
        "may get its items from another rank, but a " + name_of(to.spec->takes) +
            " cannot travel: give the type an inspect, a default constructor and a copy constructor, or "
            "give the stage the ranks of " +
            from.label());
  }
}

}  // namespace comm::detail
