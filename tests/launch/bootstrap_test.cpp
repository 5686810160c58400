// Starting alone, under other launchers and by the caller's own means; and the plug-in loader.
#include "libcomm/bootstrap/bootstrap.hpp"

#include <csignal>

#include "libcomm/address.hpp"
#include "libcomm/os/plugin.hpp"
#include "tests/launch/launchers.hpp"

namespace comm::test {
namespace {

void check_launcher(const command& launcher, const std::string& name) {
  const command long_records{rank_program, "join", "exchange=5000", "show", "goodbye"};
  CHECK(check_one_job(run_under(launcher, 4, long_records), 4, name) !=
        check_one_job(run_under(launcher, 4, shell(R"("$@"; exit $?)", whole_job)), 4, name));
  check_one_job(run_under(launcher, 1, ranks(3, whole_job)), 3, "comm-run");

  const auto parent =
      run_under(launcher, 2, {rank_program, "join", "exchange", "1/system=" + rank_program + " join show", "goodbye"});
  CHECK(parent.status == 0);
  CHECK(contains(parent.out, "rank 0 of 1 local 0 of 1 by none"));

  CHECK(run_under(launcher, 3, {rank_program, "join", "exchange", "1/abort", "pause"},
                  {{"COMM_SHUTDOWN_TIMEOUT", "100ms"}})
            .status == 1);
  CHECK(run_under(launcher, 3, {rank_program, "join", "exchange", "1/raise=9", "pause"}).status != 0);
}

TEST_CASE("without a launcher a process is a job of one rank") {
  CHECK(check_one_job(run(whole_job), 1, "none") != check_one_job(run(whole_job), 1, "none"));
  check_one_job(run(whole_job, {.environment = {{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_NTASKS", "8"}}}), 1, "none");
}

TEST_CASE("several tasks with no way to meet are an error") {
  const auto with = [](const variables& environment) { return run(whole_job, {.environment = environment}); };
  check_failure(with({{"COMM_RANK", "1"}, {"COMM_SIZE", "4"}}), 9, "one of 4 tasks, but they have no way to find");
  check_failure(with({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}}), 9, "srun --mpi=pmix");
  check_failure(with({{"COMM_RANK", "4"}, {"COMM_SIZE", "4"}}), 9, R"(COMM_RANK="4" is not valid)");
  check_failure(with({{"COMM_RANK", "1"}}), 9, "COMM_SIZE is not set");
  check_failure(with({{"PMI_FD", "77"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "2"}}), 9, "PMI_FD is not an open");
}

TEST_CASE("the tasks of torchrun and of an indexed Kubernetes job run alone only if COMM_SIZE says so") {
  const std::map<std::string, variables> tasks{
      {"WORLD_SIZE says that this is one of 4 tasks", {{"RANK", "0"}, {"WORLD_SIZE", "4"}}},
      {"JOB_COMPLETION_INDEX says that this is one of several tasks", {{"JOB_COMPLETION_INDEX", "0"}}},
      {"SLURM_STEP_NUM_TASKS says that this is one of 4 tasks",
       {{"SLURM_PROCID", "3"}, {"SLURM_STEP_NUM_TASKS", "4"}}}};
  for (auto [error, environment] : tasks) {
    check_failure(run(whole_job, {.environment = environment}), 9, error);
    check_one_job(run(ranks(2, whole_job), {.environment = environment}), 2, "comm-run");
    environment["COMM_SIZE"] = "1";
    check_one_job(run(whole_job, {.environment = environment}), 1, "none");
  }
  check_one_job(run(whole_job, {.environment = {{"RANK", "0"}, {"WORLD_SIZE", "1"}}}), 1, "none");
  check_one_job(run(whole_job, {.environment = {{"WORLD_SIZE", "4096"}}}), 1, "none");
}

TEST_CASE("a rendezvous takes the numbers of torchrun, Kubernetes or Slurm, the innermost first") {
  if (!can_isolate()) return;
  for (const std::string numbers : {"RANK=$r WORLD_SIZE=3 JOB_COMPLETION_INDEX=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
                                    "JOB_COMPLETION_INDEX=$r COMM_SIZE=3", "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3",
                                    "COMM_RANK=$r COMM_SIZE=3 RANK=7 WORLD_SIZE=8"}) {
    const auto script = "for r in 0 1 2; do " + numbers + R"( "$@" & all+=($!); done
      for each in "${all[@]}"; do wait $each || exit; done)";
    const variables meeting{{"COMM_RENDEZVOUS", "127.0.0.1:7000"}, {"COMM_KEY", "k"}};
    check_one_job(run(isolated(shell(script, whole_job)), {.environment = meeting}), 3, "rendezvous");
  }
}

TEST_CASE("a job runs under Open MPI's mpirun") {
  if (can_use_pmix()) check_launcher(mpirun, "pmix");
}

TEST_CASE("a job runs under MPICH's mpiexec") {
  if (can_isolate()) check_launcher(hydra, "pmi-1");
}

TEST_CASE("under those launchers a start times out, and PMIx names the missing ranks") {
  const command late{rank_program, "0/pause", "2/pause", "join"};
  const variables impatient{{"COMM_START_TIMEOUT", "1s"}};
  if (can_use_pmix())
    check_failure(run_under(mpirun, 3, late, impatient), 9, "ranks 0, 2 did not join the job within 1s");
  if (!can_isolate()) return;
  const auto result = run_under(hydra, 3, late, impatient);
  INFO(result);
  CHECK(result.status != 0);
  CHECK(contains(result.err, "within 1s (COMM_START_TIMEOUT)"));
}

TEST_CASE("a missing PMIx plug-in is named") {
  const scratch_directory empty;
  const variables environment{{"PMIX_NAMESPACE", "job"}, {"PMIX_RANK", "0"}, {"COMM_PLUGIN_DIR", empty.path()}};
  check_failure(run(whole_job, {.environment = environment}), 9,
                "cannot find the plug-in libcomm-pmix.so in " + empty.path().string());
}

TEST_CASE("a job starts between MPI_Init and MPI_Finalize") {
#ifdef MPI_RANK_PROGRAM
  if (!can_use_pmix()) return;
  const auto launcher = mpirun + command{"--mca", "pml", "ob1", "--mca", "btl", "self,vader"};
  for (const auto& [join, name] : {std::pair{"mpi-join", "caller"}, {"join", "pmix"}}) {
    const command steps{MPI_RANK_PROGRAM, "mpi-init", join, "exchange", "show", "goodbye", "drop", "mpi-finalize"};
    check_one_job(run_under(launcher, 3, steps), 3, name);
  }
#else
  MESSAGE("skipped: built without Open MPI");
#endif
}

TEST_CASE("the caller's means are checked") {
  const auto failure_of = [](const startup& means) {
    try {
      detail::make_bootstrap(means);
    } catch (const error& failure) {
      return failure.code();
    }
    return errc::ok;
  };
  const auto echo = [](std::span<const std::byte> mine, std::span<std::byte> all) {
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = mine[i % mine.size()];
  };
  const auto newer_peer = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    echo(mine, all);
    if (mine.size() > sizeof(std::uint64_t)) all[mine.size()] = std::byte{detail::wire_version + 1};
  };
  CHECK(failure_of({0, 1, echo}) == errc::ok);
  CHECK(failure_of({1, 1, echo}) == errc::invalid_argument);
  CHECK(failure_of({0, 1, nullptr}) == errc::invalid_argument);
  CHECK(failure_of({0, 2, echo}) == errc::protocol_error);
  CHECK(failure_of({0, 2, [](auto, auto) {}}) == errc::protocol_error);
  CHECK(failure_of({0, 2, newer_peer}) == errc::version_mismatch);
}

TEST_CASE("loading a plug-in leaves the signal handlers as they were") {
  const auto* symbol = "comm_probe_installed_handler";
  CHECK_THROWS_AS(detail::plugin_symbol("probe", symbol), error);
  ::setenv("COMM_PLUGIN_DIR", PROBE_FOLDER, 1);
  const auto original = std::signal(SIGUSR2, SIG_IGN);
  CHECK(reinterpret_cast<bool (*)()>(detail::plugin_symbol("probe", symbol))());
  CHECK((std::signal(SIGUSR2, original) == SIG_IGN));
  CHECK_THROWS_AS(detail::plugin_symbol("probe", "no_such_symbol"), error);
  ::unsetenv("COMM_PLUGIN_DIR");
}

}  // namespace
}  // namespace comm::test
