// Kills ranks of real jobs under `comm-run --restart`, also while others are still being replaced.
#include <csignal>
#include <random>
#include <thread>

#include "tests/healing/healing_job.hpp"
#include "tests/support/soak.hpp"

namespace comm::test {
namespace {

constexpr int kills_per_job = 10;

soak_result kill_and_restart(const soak_case& which) try {
  std::mt19937_64 random{which.seed};
  const std::size_t ranks = which.ranks != 0 ? which.ranks : 2 + random() % 4;
  const bool is_tcp = random() % 3 == 0;
  const healing_job files;
  process job{files.launched({"-n", std::to_string(ranks), "--restart", std::to_string(kills_per_job)}),
              {{{"COMM_TRANSPORTS", is_tcp ? "tcp" : "shm,cma"}, {"COMM_INTERFACES", "lo"}}}};
  std::vector<int> restarts(ranks);
  const auto name_of = [&](std::size_t rank) { return std::to_string(rank) + '.' + std::to_string(restarts[rank]); };
  for (int kill = 0; kill < kills_per_job; ++kill) {
    const std::size_t rank = random() % ranks;
    const int pid = pid_of(job, name_of(rank));
    std::this_thread::sleep_for(std::chrono::microseconds{random() % (1 << random() % 16)});
    ::kill(pid, SIGKILL);
    ++restarts[rank];
  }
  std::string all = name_of(0);
  for (std::size_t rank = 1; rank < ranks; ++rank) all += ' ' + name_of(rank);
  await_team(job, all);
  files.stop();
  const outcome end = job.wait();
  return {end.status == 0 ? "" : "the job failed: " + end.err, 0, {{"kills", kills_per_job}}};
} catch (const std::exception& problem) {
  return {problem.what()};
}

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  return comm::test::soak_main(argc, argv, "restarts", "Kills ranks of real jobs, which must heal each time.",
                               comm::test::kill_and_restart);
}
