// comm-run and a rank that has returned from `main`, but waits in the job's destructor until the other ranks end.
#include <csignal>

#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

/// Rank 0 announces its exit, and then rank 1 takes `second_step`. Rank 0 takes `last_step` once the highest rank has
/// died. Rank 2, if there is one, takes `third_step` and keeps running.
struct late_exit {
  std::string second_step = "raise=" + std::to_string(SIGABRT);
  std::string last_step = "exit=3";
  std::string third_step = "pid";
  int size = 2;
  command launcher_words;

  [[nodiscard]] outcome run() const {
    const scratch_directory scratch;
    const std::string lock = "lock=" + scratch / "lock";
    const command steps{rank_program, "block=10",   "2/" + third_step,  std::to_string(size - 1) + "/" + lock,
                        "join",       "exchange",   "2/pause",          "0/announce-exit",
                        "pid",        "1/await=10", "1/" + second_step, lock,
                        last_step};
    process job{command{"prlimit", "--core=0"} + ranks(size, launcher_words + steps)};
    const int second = number_at_end(job.wait_for_line("rank 1 pid"));
    job.wait_for_line("rank 0 pid");
    ::kill(second, SIGUSR1);
    return job.wait();
  }
};

const std::string first_line = "comm-run: rank 0 exited with status 3\n";
const std::string abort_line = "comm-run: rank 1 was killed by signal 6 (Aborted)\n";

void check_report(const outcome& result, int status, const std::string& lines) {
  INFO(result);
  CHECK(result.status == status);
  CHECK(result.err == lines);
}

TEST_CASE("a status that a rank announced comes before the failures that follow from it") {
  check_report(late_exit{}.run(), 3, first_line + abort_line);
  check_report(late_exit{.second_step = "exit=1"}.run(), 3, first_line + "comm-run: rank 1 exited with status 1\n");
  check_failure(late_exit{.launcher_words = {"--keep-going"}}.run(), 3, first_line);
  check_failure(late_exit{.launcher_words = shell(R"("$@"; exit $?)")}.run(), 3, first_line);
}

TEST_CASE("a rank that announced its exit outlives the ranks that comm-run has to end") {
  check_report(late_exit{.size = 3}.run(), 3, first_line + abort_line);
  check_report(late_exit{.third_step = "block=15", .size = 3}.run(), 3, first_line + abort_line);
}

TEST_CASE("a rank that announced its exit is not the first cause if its status is 0, or if another crashes") {
  check_failure(late_exit{.last_step = "exit=0"}.run(), 134, abort_line);
  check_report(late_exit{.last_step = "exit=0", .size = 3}.run(), 134, abort_line);
  check_failure(late_exit{.second_step = "raise=9"}.run(), 137, first_line);
}

TEST_CASE("a rank that announced its exit and then hangs is killed") {
  check_report(late_exit{.last_step = "pause"}.run(), 134, abort_line);
}

}  // namespace
}  // namespace comm::test
