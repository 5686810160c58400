// COMM_HOLD.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <comm/live.hpp>

#include "tests/telemetry/watched.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

const command hello{COMM_BIN_DIR "/comm-hello"};

duration time_held(int pid) {
  for (const auto& job : live::look().jobs)
    for (const auto& rank : job.ranks)
      if (rank.pid == pid && rank.phase == "held") return job.age;
  return {};
}

TEST_CASE("a held rank prints its pid, outlasts the job's deadlines, and goes on under a debugger") {
  // LeakSanitizer cannot work in a process that is traced.
  process job{job_of(3, command{"--timeout", "0.2"} + hello),
              {{{"COMM_HOLD", "1"},
                {"COMM_START_TIMEOUT", "1ms"},
                {"COMM_SHUTDOWN_TIMEOUT", "1ms"},
                {"ASAN_OPTIONS", "detect_leaks=0"}}}};
  const std::string line = job.wait_for_error_line("waits for a debugger");
  REQUIRE(line.starts_with("rank 1: pid "));
  const int pid = std::stoi(line.substr(12));
  REQUIRE(eventually([&] { return time_held(pid) > 1s; }));

  REQUIRE(::ptrace(PTRACE_SEIZE, pid, nullptr, nullptr) == 0);
  int wait_status = -1;
  // Its parent hears of its end only after the debugger has.
  CHECK(eventually([&] { return ::waitpid(pid, &wait_status, WNOHANG) == pid; }));
  CHECK(wait_status == 0);
  const outcome result = job.wait();
  INFO(result);
  CHECK(result.status == 0);
  CHECK(lines_of(result.out).size() == 3);
}

TEST_CASE("a rank to hold that the job lacks is refused") {
  for (const auto& [value, allowed] : {std::pair{"2", "the job has ranks 0 to 1"}, {"-1", "a rank, or off"}}) {
    const outcome result = run(job_of(2, hello), {{{"COMM_HOLD", value}}});
    CHECK(result.status == 1);
    CHECK_MESSAGE((contains(result.err, "COMM_HOLD") && contains(result.err, allowed)), result);
  }
}

}  // namespace
}  // namespace comm::test
