// comm-run --restart, and the gate under comm-run.
#include <comm/launch.hpp>

#include "tests/launch/members.hpp"

namespace comm::test {
namespace {

/// Runs a script in which $run counts the earlier runs of its rank.
outcome run_counting(int size, const command& options, const std::string& script, const std::string& input = {}) {
  const scratch_directory scratch;
  const auto counted = R"(touch "$1$COMM_RANK"; run=$(wc -l < "$1$COMM_RANK"); echo >> "$1$COMM_RANK"; )" + script;
  return run(ranks(size, options + shell(counted, {scratch / "runs"})), {.input = input});
}

/// A job under comm-run whose ranks have started, but not joined.
struct steered_job {
  steered_job(int size, const command& options, const command& wrapper = {})
      : launcher{ranks(size, options + wrapper + sockets.program())} {
    for (int rank = 0; rank < size; ++rank) all.push_back(sockets.next(rank));
  }

  void await_restart(int rank) { all[rank] = sockets.next(rank); }
  void restart(int rank) {
    all[rank].kill();
    await_restart(rank);
  }

  /// Checks that the job succeeds, and gives what comm-run printed.
  std::string finish() {
    for (const auto& each : all) each.finish();
    const outcome end = launcher.wait();
    CHECK_MESSAGE(end.status == 0, end);
    return end.err;
  }

  member_sockets sockets;
  process launcher;
  std::vector<member> all;
};

TEST_CASE("a failed script runs again with the same rank and CPUs, and the job succeeds") {
  const auto result =
      run_counting(2, {"--restart", "5"},
                   "echo $COMM_RANK $(grep Cpus_allowed: /proc/self/status); [ $COMM_RANK = 0 -o $run = 2 ] || exit 3");
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err ==
        "comm-run: rank 1 exited with status 3; starting it again (restart 1 of 5)\n"
        "comm-run: rank 1 exited with status 3; starting it again (restart 2 of 5)\n");
  const auto lines = sorted_lines_of(result.out);
  REQUIRE(lines.size() == 4);
  CHECK(lines[1] == lines[3]);
}

TEST_CASE("a restarted rank 0 reads on in standard input") {
  const auto result = run_counting(1, {"--restart", "1"}, "read line; echo $run $line; [ $run = 1 ]", "one\ntwo\n");
  CHECK(result.status == 0);
  CHECK(result.out == "0 one\n1 two\n");
}

TEST_CASE("restarts are counted for the whole job, and the next failure is the job's") {
  const auto ended = run_counting(2, {"--restart", "2"}, "[ $COMM_RANK = 0 ] && exec sleep 100; echo run; exit 4");
  check_failure(ended, 4, "(restart 2 of 2)\ncomm-run: rank 1 exited with status 4\n");
  CHECK(lines_of(ended.out).size() == 3);
  const auto kept = run_counting(3, {"--restart", "2", "--keep-going"}, "echo run; exit 4");
  check_failure(kept, 4, "lost ranks 0-2 of 3");
  CHECK(lines_of(kept.out).size() == 5);
}

TEST_CASE("a restart kills what the last run left in its process group") {
  const auto result = run_counting(1, {"--restart", "1"}, R"(
    if [ $run = 0 ]; then exec 9> "$1.lock"; flock 9; sleep 100 & exit 1; fi
    flock --wait 30 "$1.lock" echo free)");
  CHECK(result.status == 0);
  CHECK(result.out == "free\n");
}

TEST_CASE("nothing is restarted after an abort, a timeout, an interrupt or a program that cannot start") {
  const command restarting{"--restart", "3"};
  outcome result;
  SUBCASE("abort") {
    result = run(ranks(1, restarting + command{rank_program, "join", "exchange", "abort", "exit=1"}));
    check_failure(result, 1, "rank 0 aborted the job");
  }
  SUBCASE("timeout") {
    result = run(ranks(1, restarting + command{"--timeout", "100ms", "sleep", "100"}));
    check_failure(result, 124, "had not ended at the timeout");
  }
  SUBCASE("interrupt") {
    process launcher{ranks(1, restarting + command{rank_program, "block=15", "pid", "await=15", "exit=5"})};
    launcher.wait_for_line("pid");
    launcher.signal(SIGTERM);
    result = launcher.wait();
    check_failure(result, 5, "rank 0 exited with status 5");
  }
  SUBCASE("no program") {
    result = run(ranks(1, restarting + command{"/no/such/program"}));
    check_failure(result, 127, "cannot start /no/such/program");
  }
  CHECK_FALSE(contains(result.err, "again"));
}

TEST_CASE("a program that has gone by the time of its restart fails the job") {
  const scratch_directory scratch;
  const auto script = scratch.write("once", "#!/bin/sh\nrm \"$0\"; exit 1\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  const auto result = run(ranks(1, {"--restart", "3", script}));
  check_failure(result, 127, "(restart 1 of 3)\ncomm-run: rank 0 cannot start " + script);
}

TEST_CASE("a bad number of restarts is named") {
  for (const std::string count : {"-1", "many", "1.5", "3x", "99999999999"})
    check_failure(run(ranks(1, {"--restart", count, "true"})), 2,
                  "--restart: expected a number of restarts from 0 to 999999999, not \"" + count + '"');
  check_failure(run(ranks(1, {"--restart", "0", "false"})), 1, "rank 0 exited with status 1\n");
  CHECK_THROWS_WITH(launch({.programs = {{1, {"true"}}}, .restarts = -1}),
                    "a job's restarts must be 0 or more, not -1");
}

TEST_CASE("a restarted rank gets the running job's key and latest records, and the next job a new key") {
  steered_job job{3, {"--restart", "3"}};
  found_job(job.all);
  const auto key = job.all[1].ask("key");
  job.restart(0);
  CHECK(job.all[0].ask("join") == "late of 3, restart 1");
  CHECK(job.all[0].ask("key") == key);
  CHECK(job.all[0].ask("exchange A") == "A b c");
  job.all[0].order("view A b c");
  // The late rank alone keeps the job running.
  job.restart(1);
  job.restart(2);
  for (const int rank : {1, 2}) CHECK(job.all[rank].ask("join") == "late of 3, restart 1");
  CHECK(job.all[1].ask("exchange B") == "A B c");
  CHECK(job.all[2].ask("exchange C") == "A B C");
  for (const int rank : {1, 2}) job.all[rank].order("view A B C");

  // A rank that has left does not return to the job that the others are still in.
  job.all[1].order("leave");
  CHECK(job.all[1].ask("join") == "founder of 3, restart 1");
  for (const int rank : {0, 2}) {
    job.all[rank].order("leave");
    CHECK(job.all[rank].ask("join") == "founder of 3, restart 1");
  }
  for (const auto& each : job.all) each.tell("exchange x");
  for (const auto& each : job.all) CHECK(each.reply() == "x x x");
  CHECK(job.all[0].ask("key") != key);
  CHECK(lines_of(job.finish()).size() == 3);
}

TEST_CASE("ranks that all die found a new job, also after one has tried the old") {
  steered_job job{2, {"--restart", "2"}};
  found_job(job.all);
  const auto key = job.all[0].ask("key");
  job.restart(0);
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (attempt > 0) job.all[0].order("drop");
    CHECK(job.all[0].ask("join") == "late of 2, restart 1");
    CHECK(job.all[0].ask("exchange A") == "A b");
  }
  job.restart(1);
  job.all[0].order("drop");
  found_job(job.all);
  CHECK(job.all[0].ask("key") == job.all[1].ask("key"));
  CHECK(job.all[0].ask("key") != key);
  job.finish();
}

TEST_CASE("a restarted rank waits to see whether an applicant keeps the job alive") {
  steered_job job{2, {"--restart", "2"}};
  found_job(job.all);
  job.restart(0);
  CHECK(job.all[0].ask("join") == "late of 2, restart 1");
  CHECK(job.all[0].ask("exchange A") == "A b");
  job.restart(1);
  job.all[1].tell("join");
  REQUIRE(eventually([&] { return process_state(job.all[1].pid()) == 'S'; }));
  job.all[0].order("view A -");
  CHECK(job.all[1].reply() == "late of 2, restart 1");
  job.finish();
}

TEST_CASE("a job of one rank is founded anew") {
  steered_job job{1, {"--restart", "1"}};
  found_job(job.all);
  job.restart(0);
  found_job(job.all);
  job.finish();
}

TEST_CASE("the founders wait for a rank that fails before the exchange") {
  steered_job job{2, {"--restart", "2"}};
  CHECK(job.all[0].ask("join") == "founder of 2");
  job.all[0].tell("exchange a");
  job.restart(1);
  CHECK(job.all[1].ask("join") == "founder of 2, restart 1");
  job.restart(1);
  CHECK(job.all[1].ask("join") == "founder of 2, restart 2");
  CHECK(job.all[1].ask("exchange b") == "a b");
  CHECK(job.all[0].reply() == "a b");
  job.finish();
}

TEST_CASE("a rank that is restarted as its job ends is told why it cannot start, once") {
  steered_job job{2, {"--restart", "9"}};
  found_job(job.all);
  job.all[0].order("close");
  job.restart(1);
  CHECK(job.all[1].ask("join") == "founder of 2, restart 1");
  job.all[1].tell("exchange B");
  job.all[0].finish();
  CHECK(job.all[1].reply() ==
        "failed: rank 1 was restarted, but its job has ended, and a new one cannot start: rank 0 exited with status 0");
  job.all[1].tell("exit 7");
  check_failure(job.launcher.wait(), 7, "(restart 1 of 9)\ncomm-run: rank 1 exited with status 7\n");
}

TEST_CASE("members expect a successor until the rank has ended for good") {
  steered_job job{3, {"--restart", "2", "--keep-going"}};
  found_job(job.all);
  CHECK(job.all[0].ask("gate") == "watching");
  job.restart(1);
  job.restart(2);
  CHECK(job.all[0].ask("expects 2") == "yes");
  job.all[2].kill();
  CHECK(eventually([&] { return job.all[0].ask("expects 2") == "no"; }));
  CHECK(job.all[0].ask("expects 1") == "yes");
  CHECK(job.all[0].ask("expects 3") == "no");

  CHECK(job.all[1].ask("join") == "late of 3, restart 1");
  CHECK(job.all[1].ask("exchange B") == "a B c");
  job.all[1].order("view a B -");
  CHECK(eventually([&] { return job.all[1].ask("expects 2") == "no"; }));
  for (const int rank : {0, 1}) job.all[rank].finish();
  check_failure(job.launcher.wait(), 137, "lost rank 2 of 3");
}

TEST_CASE("a rank that is put out is killed and restarted, and its successor is spared") {
  steered_job job{3, {"--restart", "3"}};
  found_job(job.all);
  REQUIRE(::kill(job.all[1].pid(), SIGSTOP) == 0);
  job.all[0].order("put-out 1 b");
  job.await_restart(1);
  CHECK(job.all[1].ask("join") == "late of 3, restart 1");
  CHECK(job.all[1].ask("exchange B") == "a B c");
  for (const char* line : {"put-out 1 b", "put-out 7 b", "put-out -1 b", "put-out 2 c"}) job.all[0].order(line);
  job.await_restart(2);
  CHECK(job.all[2].ask("join") == "late of 3, restart 1");
  CHECK(job.finish() ==
        "comm-run: rank 1 was killed, because the job put it out; starting it again (restart 1 of 3)\n"
        "comm-run: rank 2 was killed, because the job put it out; starting it again (restart 2 of 3)\n");
}

TEST_CASE("without --restart the gate causes no wake-up, but can put a rank out") {
  steered_job job{2, {"--keep-going"}};
  found_job(job.all);
  CHECK(job.all[0].ask("expects 1") == "no");
  job.all[0].order("put-out 1 b");
  job.launcher.wait_for_error_line("rank 1 was killed, because the job put it out");
  CHECK(job.all[0].ask("gate") == "deaf");
  job.all[0].finish();
  CHECK(job.launcher.wait().status == 137);
}

TEST_CASE("a wrapper that outlives its failed program is killed and restarted") {
  steered_job job{2, {"--restart", "1"}, shell(R"("$@" || sleep 100)")};
  found_job(job.all);
  job.restart(1);
  CHECK(job.all[1].ask("join") == "late of 2, restart 1");
  CHECK(contains(job.finish(), "though its wrapper still runs; starting it again"));
}

}  // namespace
}  // namespace comm::test
