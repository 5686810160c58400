#include "tests/simulation/scenario.hpp"

#include <cstdio>
#include <filesystem>

#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::sim_memory;
using maker = decltype(&make_tags_program);

constexpr unsigned seeds_per_replay = 32;

struct scenario {
  setup shape;
  detail::simulated_job_options job;
  std::vector<std::pair<std::string, maker>> programs;
  rng random{0};
};

struct death {
  int rank;
  std::uint64_t step;
  /// If set, its root fails then instead.
  std::optional<duration> failure;
};

settings draw_settings(rng& random, bool may_overload) {
  constexpr std::size_t never = settings::never;
  settings config;
  config.log = log_level::off;
  config.direct = !random.one_in(3);
  config.rendezvous_threshold = random.pick<std::size_t>({0, 100, 5000, 32768, never});
  config.zero_copy_threshold = random.pick<std::size_t>({0, 1000, 32768, never});
  config.bulk = random.pick({bulk_method::automatic, bulk_method::read, bulk_method::split, bulk_method::copy});
  config.tag_budget = random.pick<std::size_t>({4096, 20'000, 600'000, config.tag_budget});
  config.mail_budget = random.pick<std::size_t>({4096, 4096, 20'000, config.mail_budget});
  if (may_overload && random.one_in(2)) config.backlog_limit = random.pick<std::size_t>({4096, 30'000});
  if (may_overload && random.one_in(4)) config.stall_timeout = 1ms;
  return config;
}

detail::sim_options draw_network(rng& random) {
  return {.longest_delay = random.pick<duration>({0us, 1us, 30us, 200us}),
          .max_frame = random.pick<std::size_t>({4096, 9000, 65536}),
          .capacity = random.pick<std::size_t>({1, 10'000, 500'000}),
          .holds_frames = random.one_in(3),
          .memory = random.pick({sim_memory::none, sim_memory::by_cpu, sim_memory::by_cpu, sim_memory::by_nic}),
          .piece = random.pick<std::size_t>({5000, 65536}),
          .refusal_odds = random.pick<unsigned>({0, 0, 0, 20})};
}

/// Chance alone seldom ends a receive while its sender is writing to it.
void favour_splits(scenario& plan) {
  plan.shape.favours_splits = true;
  plan.shape.span = 50 * plan.job.longest_turn + 4 * plan.job.network.longest_delay;
  plan.job.network.memory = sim_memory::by_cpu;
  plan.job.network.piece = 5000;
  for (auto& each : plan.shape.configs) {
    each.bulk = bulk_method::split;
    each.rendezvous_threshold = each.zero_copy_threshold = 16384;
  }
}

enum class subject { tags, memory, collectives, mail, pipeline, floods };

scenario draw_scenario(const soak_case& which) {
  rng random{which.seed};
  scenario made;
  const auto add_if = [&](bool wanted, const char* name, maker make) {
    if (wanted) made.programs.emplace_back(name, make);
    return wanted;
  };
  const subject lead = which.ranks != 0 ? subject::collectives : static_cast<subject>(random.below(6));
  const auto chosen = [&](subject each) {
    return lead == each || (which.ranks == 0 && lead != subject::floods && random.one_in(6));
  };
  made.shape.has_tags = add_if(chosen(subject::tags), "tags", make_tags_program);
  add_if(chosen(subject::memory), "memory", make_memory_program);
  const bool has_collectives = add_if(chosen(subject::collectives), "collectives", make_collectives_program);
  add_if(lead == subject::mail, "mail", make_mail_program);
  add_if(lead == subject::pipeline, "pipeline", make_pipeline_program);
  const bool has_floods = add_if(lead == subject::floods, "floods", make_flood_program);

  const int most_ranks = lead == subject::collectives && random.one_in(4) ? 13 : 5;
  const int ranks = which.ranks != 0 ? which.ranks : random.one_in(30) ? 1 : random.between(2, most_ranks);
  const bool may_overload = has_floods || (!has_collectives && lead != subject::pipeline && random.one_in(2));
  const bool are_alike = which.ranks != 0 || random.one_in(2);
  for (int rank = 0; rank < ranks; ++rank)
    made.shape.configs.push_back(rank != 0 && are_alike ? made.shape.configs[0] : draw_settings(random, may_overload));
  made.shape.span = random.pick<duration>({20us, 500us, 5ms});
  made.shape.hasty = which.ranks == 0 && !has_floods && random.one_in(6);

  const int hosts = random.between(1, std::min(ranks, 26));
  const bool in_blocks = random.one_in(2);
  for (int rank = 0; rank < ranks; ++rank)
    made.job.hosts += static_cast<char>('a' + (in_blocks ? rank * hosts / ranks : random.below(hosts)));
  made.job.crowded = which.ranks == 0 && random.one_in(4);
  made.job.seed = random.next();
  made.job.network = draw_network(random);
  made.job.longest_turn = random.pick<duration>({1us, 20us, 200us});
  made.job.longest_stall = random.pick<duration>({0us, 100us, 4ms});
  made.random = random.fork();
  made.shape.spares_first_rank = lead == subject::pipeline && ranks > 2 && random.one_in(2);
  if (lead == subject::tags && random.one_in(5)) favour_splits(made);
  return made;
}

void print(const scenario& plan, const std::vector<death>& deaths) {
  const auto& network = plan.job.network;
  std::printf("== hosts %s,", plan.job.hosts.c_str());
  for (const auto& [name, make] : plan.programs) std::printf(" %s,", name.c_str());
  std::printf(" hasty %d, frames of %zu, capacity %zu, held %d, memory %d\n", int(plan.shape.hasty), network.max_frame,
              network.capacity, int(network.holds_frames), static_cast<int>(network.memory));
  const auto defaults = settings{}.list();
  for (int rank = 0; rank < plan.shape.size(); ++rank) {
    std::printf("rank %d:", rank);
    for (std::size_t at = 0; const auto& each : plan.shape.configs[rank].list())
      if (each.value != defaults[at++].value) std::printf(" %s=%s", each.name.c_str(), each.value.c_str());
    std::puts("");
  }
  for (const auto& each : deaths)
    std::printf(each.failure ? "rank %d will fail\n" : "rank %d will be killed after %lu steps\n", each.rank,
                each.step);
}

/// Whatever keeps one of a rank's actors alive also keeps its loop, and so the loop's descriptors.
std::ptrdiff_t count_descriptors() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

/// Runs it once, and gives deaths that would fall within such a run.
std::vector<death> perform(scenario plan, const std::vector<death>& deaths, bool traces, soak_result& total) {
  if (traces) print(plan, deaths);
  const auto descriptors = count_descriptors();
  std::vector<std::unique_ptr<program>> programs;
  sim_fixture stage{plan.shape, plan.random.fork(), traces};
  for (const auto& [name, make] : plan.programs) {
    programs.push_back(make(stage, plan.random.fork()));
    if (auto roots = programs.back()->roots()) plan.job.program = std::move(roots);
  }
  plan.job.config = [&](int rank) { return plan.shape.configs[rank]; };
  stage.open(plan.job);
  for (const auto& each : programs) each->start();
  for (const death& each : deaths) {
    if (each.failure)
      stage.job().after(each.rank, *each.failure, [&stage, rank = each.rank] { stage.fail(rank); });
    else
      stage.job().kill_after(each.rank, each.step);
  }
  stage.run();
  for (const auto& each : programs) each->check();

  total.failure = stage.violation();
  total.digest += stage.digest();
  ++total.counts["jobs"];
  total.counts["operations"] += stage.operations();
  for (int rank = 0; rank < stage.size(); ++rank) {
    total.counts["steps"] += stage.job().steps(rank);
    total.counts["deaths"] += stage.is_lost(rank) ? 1 : 0;
  }
  std::vector<death> next;
  for (int count = plan.random.pick({0, 1, 1, 1, 2, 3}); count > 0; --count) {
    int rank = plan.random.one_in(4) ? 0 : plan.random.below(stage.size());
    if (plan.shape.spares_first_rank) rank = plan.random.between(1, stage.size() - 1);
    const std::uint64_t steps = stage.job().steps(rank);
    const std::uint64_t near_an_end = plan.random.scaled(steps);
    next.push_back({rank, plan.random.pick({near_an_end, steps - near_an_end, plan.random.below(steps + 1)})});
    if (plan.random.one_in(6)) next.back().failure = plan.random.scaled(2 * plan.shape.span);
  }
  stage.close();
  if (total.failure.empty() && count_descriptors() != descriptors) total.failure = "a rank was never freed";
  return next;
}

soak_result perform_both(const soak_case& which, bool traces) {
  const scenario plan = draw_scenario(which);
  soak_result total;
  const std::vector<death> deaths = perform(plan, {}, traces, total);
  if (total.failure.empty() && !deaths.empty()) perform(plan, deaths, traces, total);
  return total;
}

}  // namespace

soak_result simulate(const soak_case& which) {
  soak_result result = perform_both(which, which.traces);
  if (which.seed % seeds_per_replay != 0 || !result.failure.empty()) return result;
  ++result.counts["replays"];
  if (perform_both(which, false).digest != result.digest) result.failure = "a second run went otherwise";
  return result;
}

}  // namespace comm::test
