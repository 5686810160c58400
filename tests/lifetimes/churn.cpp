// soak-churn: real jobs in which everything comes and goes. After ten times the rounds, memory must be level and the
// CPU time at most 15 times as much.
#include <cstdlib>
#include <iostream>
#include <sstream>

#include "tests/support/process.hpp"
#include "tests/support/sanitizer.hpp"
#include "tests/support/soak.hpp"

namespace comm::test {
namespace {

/// A sanitizer hides the heap, whose growth the many rounds are to show, and makes them take minutes.
constexpr int rounds = is_sanitized ? 12 : 60;
/// For tables and free lists that grow to their peak. The later rounds make about 50,000 actors, monitors, names and
/// requests on each rank.
constexpr std::int64_t most_growth = 512 << 10;
constexpr double most_cpu_ratio = 15;

struct reading {
  std::int64_t heap = 0;
  double cpu_seconds = 0;
  int actors = 0;
};

soak_result try_seed(const soak_case& trial) {
  const int ranks = trial.ranks != 0 ? trial.ranks : 2 + static_cast<int>(trial.seed % 3);
  // A loop that spins while it waits would blur the CPU time.
  const process_options options{
      .environment = {{"COMM_IDLE", "sleep"}, {"COMM_DIRECT", trial.seed % 2 == 0 ? "off" : "on"}},
      .deadline = std::chrono::seconds{220}};
  const outcome job =
      run({COMM_RUN, "-n", std::to_string(ranks), RANK_PROGRAM, std::to_string(trial.seed), std::to_string(rounds)},
          options);
  if (trial.traces) std::cout << "rank, heap, CPU seconds, actors:\n" << job.out << job.err;
  if (job.status != 0 || !job.err.empty()) return {"the job gave " + std::to_string(job.status) + ": " + job.err};

  std::vector<std::vector<reading>> readings(ranks);
  std::istringstream lines{job.out};
  int rank = 0;
  for (reading each; lines >> rank >> each.heap >> each.cpu_seconds >> each.actors;) readings.at(rank).push_back(each);
  double first_cpu = 0;
  double last_cpu = 0;
  for (const auto& each : readings) {
    const auto [first, last] = std::pair{each.at(0), each.at(1)};
    if (last.actors > first.actors) return {"actors are left: " + job.out};
    if (last.heap - first.heap > most_growth) return {"the heap has grown: " + job.out};
    first_cpu += first.cpu_seconds;
    last_cpu += last.cpu_seconds;
  }
  if (readings[0][0].heap == 0) std::cout << "skipped: the heap, which a sanitizer hides\n";
  if (last_cpu > most_cpu_ratio * first_cpu && std::getenv("LIBCOMM_TEST_IGNORE_CPU") == nullptr)
    return {"ten times the rounds took " + std::to_string(last_cpu / first_cpu) + " times the CPU time"};
  return {.counts = {{"rounds", 10 * rounds}}};
}

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  return comm::test::soak_main(argc, argv, "churn", "Lets all that can end come and go, and checks that nothing stays.",
                               comm::test::try_seed);
}
