// comm::abort under each launcher but Slurm.
#include "tests/cluster/scenes.hpp"

namespace comm::test {
namespace {

void with_each_launcher(void (*check)(const starter&)) {
  std::vector<command> launchers;
  if (can_isolate()) launchers = {{comm_run}, hydra};
  if (can_use_pmix()) launchers.push_back(mpirun);
  for (const command& launcher : launchers) {
    INFO(launcher[0]);
    check([&](const command& program, const variables& environment) {
      return run_under(launcher, 4, program, environment);
    });
  }
}

TEST_CASE("after an abort every rank's exit handlers finish, and the job's status is 1") {
  with_each_launcher(check_orderly_abort);
}

TEST_CASE("an abort ends a job in which a rank is stuck or does not listen") {
  with_each_launcher(check_forced_abort);
}

}  // namespace
}  // namespace comm::test
