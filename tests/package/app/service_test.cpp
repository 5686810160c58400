// The service on a simulated network, with deaths of the ranks that hold only workers.
#include <comm/simulation.hpp>

#include "service.hpp"

namespace {

constexpr int seeds = 4;
constexpr int moments = 6;

comm::simulation start(caf::actor_system_config& config, std::uint64_t seed, int ranks, tally& result) {
  const comm::settings quiet{.log = comm::log_level::error};  // The deaths are intended.
  return comm::simulate<caf::id_block::squares>({.ranks = ranks, .seed = seed, .config = quiet, .caf = &config}, root,
                                                no_rank, &result);
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error{what};
}

void finish(comm::simulation& job, int client_rank, const tally& result) {
  require(job.run(), "the job is stuck");
  job.outcome(0).check();
  job.outcome(client_rank).check();
  require(result.is_right(), "a wrong result");
}

// Gives the steps of `victim`, to spread the deaths over.
std::uint64_t run_calm(caf::actor_system_config& config, std::uint64_t seed, int ranks, int victim) {
  tally result;
  auto job = start(config, seed, ranks, result);
  finish(job, ranks - 1, result);
  return job.steps(victim);
}

void run_with_death(caf::actor_system_config& config, std::uint64_t seed, int victim, std::uint64_t step) {
  tally result;
  auto job = start(config, seed, 4, result);
  job.kill_after(victim, step);
  finish(job, 3, result);
  require(job.outcome(victim).code() == comm::errc::peer_lost, "the victim has survived");
}

// A slow rank is not a dead one: its jobs must wait, and not fail.
void run_with_pause(caf::actor_system_config& config, std::uint64_t seed) {
  tally result;
  auto job = start(config, seed, 4, result);
  job.pause(1);
  require(!job.run_until([&] { return result.answered == job_count; }, std::chrono::seconds{15}),
          "a paused rank has answered");
  job.resume(1);
  finish(job, 3, result);
}

}  // namespace

int main() {
  caf::actor_system_config config;
  config.add_actor_type("worker", make_worker);

  int deaths = 0;
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    try {
      for (const int ranks : {1, 2}) run_calm(config, seed, ranks, 0);
      run_with_pause(config, seed);
      for (const int victim : {1, 2}) {
        const std::uint64_t steps = run_calm(config, seed, 4, victim);
        for (int i = 0; i < moments; ++i, ++deaths) run_with_death(config, seed, victim, steps * i / moments);
      }
    } catch (const std::exception& failure) {
      std::cerr << "seed " << seed << ", after " << deaths << " deaths: " << failure.what() << '\n';
      return 1;
    }
  }
  std::cout << "service_test: " << seeds << " seeds, " << deaths << " deaths survived\n";
}
