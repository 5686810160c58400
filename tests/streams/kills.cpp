// Kills ranks of comm-logstats, and whole jobs of it. The sums must be right in the end. LIBCOMM_TEST_LINES sets the
// size of the log.
#include <csignal>
#include <random>
#include <thread>

#include "tests/streams/sample_log.hpp"
#include "tests/support/soak.hpp"

namespace comm::test {
namespace {

constexpr int kills_per_job = 5;

struct shared_log {
  shared_log() {
    const char* lines = std::getenv("LIBCOMM_TEST_LINES");
    size = lines != nullptr ? std::stoull(lines) : 10'000'000;
    write_log(path, {.lines = size, .late_odds = 1000}, sums);
  }

  scratch_directory folder;
  std::string path = folder / "access.log";
  std::uint64_t size = 0;
  log_sums sums;
};

enum class trial { restarts, keep_going, whole_jobs };

int pid_of(process& job, std::size_t rank) {
  const std::string line = job.wait_for_line("rank " + std::to_string(rank) + " is ");
  return std::stoi(line.substr(line.rfind(' ')));
}

soak_result kill_while_counting(const soak_case& which) {
  static const shared_log log;
  std::mt19937_64 random{which.seed};
  const auto kind = static_cast<trial>(which.seed % 3);
  const scratch_directory folder;
  const std::string output = folder / "output";
  command arguments{"--checkpoint-every", std::to_string(1 + random() % 40) + "ms", "--output", output, log.path};
  if (kind == trial::whole_jobs || random() % 2 == 0) arguments = arguments + command{"--state", folder / "state"};
  const auto draw_ranks = [&] { return which.ranks != 0 ? which.ranks : 2 + random() % 4; };
  // All kills of a job fall into about the time that it takes.
  const auto pause = [&] { std::this_thread::sleep_for(std::chrono::microseconds{random() % (log.size / 60 + 1)}); };
  soak_result result;

  for (int kill = 0; kind == trial::whole_jobs && kill < kills_per_job; ++kill) {
    const std::size_t ranks = draw_ranks();
    process job{logstats_on({"-n", std::to_string(ranks)}, arguments)};
    std::vector<int> pids;
    for (std::size_t rank = 0; rank < ranks; ++rank) pids.push_back(pid_of(job, rank));
    pause();
    for (const int each : pids)
      if (!has_ended(each)) ::kill(each, SIGKILL);
    result.counts["jobs killed whole"] += job.wait().status != 0 ? 1 : 0;
  }

  const std::size_t ranks = draw_ranks();
  command launch{"-n", std::to_string(ranks)};
  if (kind == trial::restarts) launch = launch + command{"--restart", std::to_string(kills_per_job)};
  if (kind == trial::keep_going) launch.emplace_back("--keep-going");
  process job{logstats_on(launch, arguments)};
  std::map<std::size_t, int> living;
  for (std::size_t rank = 0; rank < ranks; ++rank) living[rank] = pid_of(job, rank);
  // Without restarts, a job that loses a rank before it has started cannot start.
  if (kind == trial::keep_going && !eventually([&] { return std::filesystem::exists(output); }))
    return {"no output came"};
  for (int kill = 0; kind != trial::whole_jobs && kill < kills_per_job && living.size() > 1; ++kill) {
    pause();
    const auto victim = std::next(living.begin(), static_cast<std::ptrdiff_t>(random() % living.size()));
    if (has_ended(victim->second)) break;
    ::kill(victim->second, SIGKILL);
    ++result.counts["kills"];
    try {
      kind == trial::restarts ? void(victim->second = pid_of(job, victim->first)) : void(living.erase(victim));
    } catch (const std::runtime_error&) {
      break;  // it had ended by itself
    }
  }
  const outcome end = job.wait();
  if (which.traces) std::fputs(end.err.c_str(), stdout);
  for (const std::string& each : lines_of(end.err))
    result.counts["recoveries"] += contains(each, "goes on with") ? 1 : 0;
  // A rank that is killed as the job ends finds no job to join.
  const bool is_expected =
      kind == trial::keep_going || contains(end.err, "job has ended") || contains(end.err, "for good");
  if (end.status != 0 && !is_expected) result.failure = "the job failed: " + end.err;
  if (!std::filesystem::exists(output) || sums_in(read_file(output)) != log.sums)
    result.failure = "the sums are wrong: " + end.err;
  return result;
}

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  return comm::test::soak_main(argc, argv, "logstats",
                               "Kills ranks and whole jobs of comm-logstats, and checks its sums.",
                               comm::test::kill_while_counting);
}
