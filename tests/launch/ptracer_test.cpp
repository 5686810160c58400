// Whom a rank names as its ptracer, so that cma works under Yama.
#include "tests/launch/launchers.hpp"

namespace comm::test {
namespace {

const command steps{"join", "name-ptracer", "exchange", "ptracer", "goodbye"};
const command naming_rank = command{rank_program} + steps;
/// Stays between the launcher and the rank, and prints the pid of the former.
const command wrapper = shell(R"(echo "launcher $PPID"; timeout 60 "$@"; exit $?)");

/// Starts two ranks that meet by rendezvous, each behind `prefix`, and prints its own pid.
command by_script(const std::string& prefix) {
  return shell(R"(
      export COMM_SIZE=2 COMM_RENDEZVOUS=127.0.0.1:7000 COMM_KEY=$(head -c 32 /dev/urandom | base64)
      echo "launcher $$"
      COMM_RANK=1 )" +
                   prefix + R"( "$@" &
      COMM_RANK=0 )" +
                   prefix + R"( "$@" && wait $!)",
               naming_rank);
}

/// By default the ranks must name the launcher.
void check_names(const outcome& job, int size, std::string expected = {}) {
  INFO(job);
  REQUIRE(job.status == 0);
  if (expected.empty()) expected = std::to_string(number_at_end(sorted_lines_of(job.out).at(0)));
  for (int rank = 0; rank < size; ++rank)
    CHECK(contains(job.out, "rank " + std::to_string(rank) + " names " + expected + '\n'));
}

TEST_CASE("ranks behind wrappers name their launcher as their ptracer") {
  check_names(run(ranks(3, wrapper + naming_rank)), 3);
  if (can_use_pmix()) check_names(run_under(mpirun, 3, wrapper + naming_rank), 3);
  if (!can_isolate()) return;
  check_names(run_under(hydra, 3, wrapper + naming_rank), 3);
  check_names(run(isolated(by_script("timeout 60"))), 2);
}

TEST_CASE("a rank that is alone on its host names no ptracer") {
  check_names(run(naming_rank), 1, "nobody");
  check_names(run(ranks(1, naming_rank)), 1, "nobody");
  if (can_isolate()) check_names(run_under(hydra, 1, naming_rank), 1, "nobody");
}

TEST_CASE("ranks that are services do not name their service manager as their ptracer") {
  if (!can_isolate()) return;
  check_names(run(isolated(by_script("setsid --wait"))), 2, "nobody");
  const command as_process_1{"unshare", "--pid", "--fork", "--mount-proc"};
  check_names(run(isolated(as_process_1 + by_script(""))), 2, "nobody");
}

TEST_CASE("a ptracer that already admits the other ranks is not replaced") {
  if (can_isolate()) check_names(run_under(hydra, 3, command{rank_program, "admit-any"} + steps), 3, "anybody");
}

}  // namespace
}  // namespace comm::test
