// comm-run: starting ranks, and every way in which a job ends.
#include <algorithm>
#include <csignal>

#include <comm/detail/bytes.hpp>

#include "libcomm/launch/binding.hpp"
#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

/// Stays the program's parent, and moves it to a process group of its own.
const command wrapper = shell(R"(timeout 100 "$@"; exit $?)");

std::vector<int> pids_from(process& job, int count, std::string_view text) {
  std::vector<int> pids(count);
  for (int& pid : pids) pid = number_at_end(job.wait_for_line(text));
  return pids;
}

bool all_end(const std::vector<int>& pids) {
  return eventually([&] { return std::ranges::all_of(pids, has_ended); });
}

std::string first_report(const outcome& result) {
  const auto start = std::min(result.err.find("comm-run: "), result.err.size());
  return result.err.substr(start, result.err.find('\n', start) - start);
}

TEST_CASE("ranks exchange records and share a key that is new in each run") {
  CHECK(check_one_job(run(ranks(1, whole_job)), 1, "comm-run") !=
        check_one_job(run(ranks(1, whole_job)), 1, "comm-run"));
  check_one_job(run(ranks(64, whole_job)), 64, "comm-run");
  check_one_job(run(ranks(4, {rank_program, "join", "exchange=300000", "show", "goodbye"})), 4, "comm-run");
}

TEST_CASE("several programs share a job, and each keeps its own arguments") {
  const auto report = shell(R"(echo "$COMM_RANK of $COMM_SIZE: $*")");
  const auto result = run(ranks(1, report + command{"-n", "--help", "--", ":", "-n", "2", "--"} + report));
  CHECK(sorted_lines_of(result.out) == command{"0 of 3: -n --help --", "1 of 3: ", "2 of 3: "});
}

TEST_CASE("a bad command line gives one line and status 2") {
  for (const command& words : std::vector<command>{{},
                                                   {"true"},
                                                   {"-n", "2"},
                                                   {"-n", "0", "true"},
                                                   {"-n", "-1", "true"},
                                                   {"-n", "x", "true"},
                                                   {"-n", "9999999", "true"},
                                                   {"-n", "1", "--fast", "true"},
                                                   {"-n", "1", "--bind", "core", "true"},
                                                   {"-n", "1", "--timeout", "nan", "true"},
                                                   {"-n", "1", "--timeout", "0s", "true"},
                                                   {"-n", "1", "--timeout", "5 parsecs", "true"},
                                                   {"-np", "0", "true"},
                                                   {"-n", "1", "true", ":"},
                                                   {"-n", "1", "true", ":", "true"}}) {
    const auto result = run(command{comm_run} + words);
    check_failure(result, 2, "comm-run: ");
    CHECK(lines_of(result.err).size() == 1);
  }
  CHECK(contains(run({comm_run, "--help"}).out, "--keep-going"));
  CHECK(run({comm_run, "--version"}).out == "comm-run " + std::string{version()} + "\n");
}

TEST_CASE("-np is -n, but not among a program's arguments") {
  const auto result =
      run({comm_run, "--bind", "none", "-np", "2", "echo", "-np", "3", ":", "--keep-going", "-np", "1", "echo", "b"});
  CHECK(sorted_lines_of(result.out) == command{"-np 3", "-np 3", "b"});
}

TEST_CASE("a bad setting gives one line, and starts no rank") {
  const auto result = run(ranks(8, {"echo", "started"}), {.environment = {{"COMM_START_TIMEOUT", "soon"}}});
  check_failure(result, 1, R"(comm-run: COMM_START_TIMEOUT="soon" is not valid)");
  CHECK(lines_of(result.err).size() == 1);
  CHECK(result.out.empty());
}

TEST_CASE("an error that many ranks report is printed once each time, whichever ranks have it") {
  const auto result = run(ranks(8, {rank_program, "report=all", "3/report=some", "5/report=some", "6/report=one",
                                    "report=all", "join", "exchange", "goodbye"}));
  CHECK(result.status == 0);
  CHECK(sorted_lines_of(result.err) == command{"all", "all", "one", "some"});
  CHECK(run({rank_program, "report=alone"}).err == "alone\n");
}

TEST_CASE("ranks that fail alike share a line, but a job's first cause has its own") {
  CHECK(run(ranks(4, {rank_program, "exit=2"})).err == "comm-run: ranks 0-3 exited with status 2\n");
  const scratch_directory scratch;
  const std::string lock = "lock=" + scratch / "lock";
  const auto result =
      run(ranks(5, {rank_program, "0/" + lock, "join", "exchange", "0/abort", "0/exit=3", lock, "exit=3"}));
  CHECK(result.err == "comm-run: rank 0 aborted the job with status 1\ncomm-run: ranks 1-4 exited with status 3\n");
}

TEST_CASE("a program that cannot be started ends the job with one line") {
  for (const command& options : {command{}, command{"--keep-going"}}) {
    const auto result = run(ranks(2, options + command{"sleep", "100", ":", "-n", "2", "/no/such/program"}));
    CHECK(result.status == 127);
    CHECK(result.err == "comm-run: rank 2 cannot start /no/such/program: No such file or directory\n");
  }
  check_failure(run(ranks(1, {"/dev/null"})), 126, "Permission denied");
}

TEST_CASE("ranks join from behind wrappers") {
  check_one_job(run(ranks(3, wrapper + whole_job)), 3, "comm-run");
  const auto closing = shell(R"(for fd in {3..40}; do eval "exec $fd>&-"; done; "$@")");
  check_one_job(run(ranks(3, closing + whole_job)), 3, "comm-run");
  if (can_isolate()) check_one_job(run(ranks(3, isolated(whole_job))), 3, "comm-run");
}

TEST_CASE("a program whose wrapper did not wait for it is refused") {
  const auto hasty = shell(R"((while [ -e /proc/$$ ]; do sleep 0.01; done; "$@") &)", whole_job);
  process job{ranks(1, command{"cat", ":", "-n", "1"} + hasty)};
  CHECK(contains(job.wait_for_error_line("start failed"), "the wrapper of rank 1 has ended"));
}

TEST_CASE("a script may run one job after another") {
  const auto result = run(ranks(2, shell(R"("$@" && "$@" >&2)", whole_job)));
  CHECK(check_one_job(result, 2, "comm-run") != check_one_job(result.err, 2, "comm-run"));
}

TEST_CASE("a rank's child is a job of its own, and cannot say goodbye for the rank") {
  const command parent{rank_program, "join", "1/system=" + rank_program + " join exchange show goodbye", "exchange",
                       "goodbye"};
  for (const auto& words : {parent, wrapper + parent}) {
    const auto result = run(ranks(2, words));
    CHECK(result.status == 0);
    CHECK(contains(result.out, "rank 0 of 1 local 0 of 1 by none"));
  }
  check_failure(run(ranks(1, {rank_program, "join", "exchange", "forked-goodbye"})), 1, "without leaving the job");
}

TEST_CASE("a launcher variable that is wrong or of another version is refused") {
  const auto edited = [](const std::string& value) {
    return run(ranks(1, shell("COMM_LAUNCHER=" + value + R"( "$@")", whole_job)));
  };
  check_failure(edited("77,${COMM_LAUNCHER#*,}"), 9, "comm-run speaks version 77 of the launcher protocol");
  check_failure(edited("${COMM_LAUNCHER%,*}"), 9, "COMM_LAUNCHER is not valid");
  check_failure(edited("${COMM_LAUNCHER%,*}," + std::string(64, '0')), 9, "does not accept");
  const auto stale = run(ranks(1, {"printenv", "COMM_LAUNCHER"})).out;
  check_failure(run(whole_job, {.environment = {{"COMM_LAUNCHER", stale}}}), 9, "has ended");
}

TEST_CASE("other launchers' variables do not reach the ranks") {
  const process_options outer{.environment = {{"PMIX_NAMESPACE", "outer"},
                                              {"PMIX_RANK", "5"},
                                              {"PMI_FD", "77"},
                                              {"COMM_RANK", "5"},
                                              {"COMM_RENDEZVOUS", "outer"},
                                              {"COMM_KEY", "outer"}}};
  CHECK_FALSE(contains(run(ranks(1, {"env"}), outer).out, "=outer\n"));
  check_one_job(run(ranks(2, whole_job), outer), 2, "comm-run");
}

TEST_CASE("the soft descriptor limit is raised, and the hard one is named when it is too low") {
  const auto result = run(shell(R"(ulimit -Sn 32; ulimit -Hn 900; "$@")", ranks(16, shell("ulimit -Sn"))));
  CHECK(lines_of(result.out) == command(16, "900"));
  check_failure(run(shell(R"(ulimit -n 40; "$@")", ranks(12, whole_job))), 1, "ulimit -n");
}

TEST_CASE("ranks are bound to separate CPUs only when there are enough") {
  const command show{"grep", "Cpus_allowed_list", "/proc/self/status"};
  const auto distinct = [](const outcome& result) {
    const auto lines = lines_of(result.out);
    return std::set<std::string>{lines.begin(), lines.end()};
  };
  const auto unbound = distinct(run(show));
  const int cpus = std::stoi(run({"nproc"}).out);
  CHECK(std::ssize(distinct(run(ranks(cpus, show)))) == cpus);
  CHECK(distinct(run(ranks(cpus + 1, show))) == unbound);
  CHECK(distinct(run(ranks(cpus, command{"--bind", "none"} + show))) == unbound);
}

TEST_CASE("shares are whole cores while those last, and spread over the packages") {
  ::setenv("HWLOC_SYNTHETIC", "package:2 core:4 pu:2", 1);
  using masks = std::vector<std::uint64_t>;
  const auto shares = [](std::uint64_t mask, int count) {
    cpu_set_t allowed{};
    std::memcpy(&allowed, &mask, sizeof mask);
    masks result;
    for (const auto& share : detail::launcher::share_cpus(allowed, count))
      result.push_back(detail::byte_reader{detail::bytes_of(share)}.get<std::uint64_t>());
    return result;
  };
  CHECK(shares(0xffff, 2) == masks{0x00ff, 0xff00});
  CHECK(shares(0xffff, 3) == masks{0x000f, 0x00f0, 0x3c00});
  CHECK(shares(0x0f05, 2) == masks{0x0005, 0x0f00});
  CHECK(shares(0x000f, 3) == masks{1, 2, 4});
  CHECK(shares(0x000f, 5).empty());
  ::unsetenv("HWLOC_SYNTHETIC");
}

TEST_CASE("a rank that ends before the exchange fails the others' start by name") {
  for (const auto& [steps, status] :
       {std::pair{command{"1/exit=0", "join"}, 1}, {{"1/exit=3", "join"}, 3}, {{"join", "1/raise=9"}, 137}}) {
    const auto result = run(ranks(3, command{"--keep-going", rank_program} + steps + command{"exchange", "goodbye"}));
    check_failure(result, status, "start failed: rank 1 ");
    CHECK(first_report(result).starts_with("comm-run: rank 1 "));
  }
}

TEST_CASE("a start that times out lists the missing ranks, and ends them even if stopped") {
  const auto stop = "raise=" + std::to_string(SIGSTOP);
  const auto job = ranks(3, {"--keep-going", rank_program, "0/" + stop, "2/" + stop, "join", "exchange"});
  check_failure(run(job, {.environment = {{"COMM_START_TIMEOUT", "100ms"}}}), 1,
                "ranks 0, 2 did not join the job within 100ms");
}

TEST_CASE("a rank that is stopped before the handshake joins when it is resumed") {
  process job{ranks(2, {rank_program, "1/pid", "1/raise=" + std::to_string(SIGSTOP), "join", "exchange", "goodbye"})};
  const int pid = pids_from(job, 1, " pid ")[0];
  REQUIRE(eventually([&] { return process_state(pid) == 'T'; }));
  ::kill(pid, SIGCONT);
  CHECK(job.wait().status == 0);
}

TEST_CASE("a failed rank is named, and the rest are ended though they ignore SIGTERM") {
  process job{ranks(3, {rank_program, "block=15", "join", "pid", "exchange", "2/exit=5", "pause"})};
  const auto pids = pids_from(job, 3, " pid ");
  const auto result = job.wait();
  CHECK(result.status == 5);
  CHECK(result.err == "comm-run: rank 2 exited with status 5\n");
  CHECK(all_end(pids));
}

TEST_CASE("a rank that exits with 0 and no goodbye has failed, whatever its wrapper does") {
  const command quitter{rank_program, "join", "exchange", "0/goodbye"};
  check_failure(run(ranks(2, quitter)), 1, "rank 1 exited with status 0 without leaving the job");
  check_failure(run(ranks(2, shell(R"("$@"; sleep 100)", quitter))), 1, "rank 1 ended without leaving the job");
}

TEST_CASE("the first cause is reported first, though its status arrives last") {
  command options;
  SUBCASE("in a job that ends") {}
  SUBCASE("in a job that keeps going") {
    options = {"--keep-going"};
  }
  process job{ranks(3, options + command{rank_program, "block=10", "block=15", "join", "exchange", "2/drop", "pid",
                                         "await=10", "2/exit=4", "exit=1"})};
  const int culprit = pids_from(job, 1, "rank 2 pid")[0];
  const auto others = pids_from(job, 2, " pid ");
  // While the launcher is stopped, its time for last words does not start.
  job.signal(SIGSTOP);
  for (const int pid : others) ::kill(pid, SIGUSR1);
  REQUIRE(all_end(others));
  ::kill(culprit, SIGUSR1);
  REQUIRE(all_end({culprit}));
  job.signal(SIGCONT);
  const auto result = job.wait();
  CHECK(result.status == 4);
  CHECK(first_report(result) == "comm-run: rank 2 exited with status 4");
  CHECK(contains(result.err, "comm-run: rank 0 exited with status 1"));
}

TEST_CASE("a rank that drops out and lingers is still the first cause") {
  process job{ranks(2, {rank_program, "join", "exchange", "1/drop", "1/pid", "1/pause", "line", "exit=3"})};
  job.wait_for_line("rank 1 pid");
  CHECK(first_report(job.wait()) == "comm-run: rank 1 dropped out of the job but did not exit");
}

TEST_CASE("with --keep-going the survivors finish, and the lost are reported") {
  process job{
      ranks(3, {"--keep-going", rank_program, "block=10", "join", "exchange", "1/raise=9", "await=10", "goodbye"})};
  job.wait_for_error_line("comm-run: rank 1 was killed by signal 9");
  job.signal(SIGUSR1);
  const auto result = job.wait();
  check_failure(result, 137, "comm-run: lost rank 1 of 3");
  CHECK(sorted_lines_of(result.out) == command{"rank 0 got signal 10", "rank 2 got signal 10"});
}

TEST_CASE("abort ends even a job that is to keep going") {
  const command job = ranks(3, {"--keep-going", rank_program, "join", "exchange", "1/abort", "2/hear-abort", "pause"});
  const auto result = run(job, {.environment = {{"COMM_SHUTDOWN_TIMEOUT", "1s"}}});
  CHECK(result.status == 1);
  CHECK(result.err == "comm-run: rank 1 aborted the job with status 1\ncomm-run: lost rank 1 of 3\n");
}

TEST_CASE("ranks that know of an abort outlive those that comm-run ends, but not its own timeout") {
  const scratch_directory scratch;
  const std::string lock = "lock=" + scratch / "lock";
  const command steps{rank_program, "0/block=15", "0/" + lock,    "join", "exchange",
                      "0/pause",    "1/abort",    "2/hear-abort", lock,   "pid"};
  const auto result = run(ranks(3, steps));
  check_failure(result, 1, "rank 1 aborted");
  CHECK(lines_of(result.out).size() == 2);
  const command endless{"--timeout", "1s", rank_program, "join", "exchange", "abort", "pause"};
  CHECK(run(ranks(1, endless), {.environment = {{"COMM_SHUTDOWN_TIMEOUT", "1h"}}}).status != 0);
}

TEST_CASE("--timeout ends the job and names the ranks still running") {
  check_failure(run(ranks(3, {"--timeout", "0.2", "sleep", "100"})), 124, "ranks 0-2 had not ended at the timeout");
  check_failure(run(ranks(1, {"--timeout", "50ms", "sleep", "100"})), 124, "the timeout of 50ms");
  check_failure(run(ranks(1, {"--timeout=0.001min", "sleep", "100"})), 124, "the timeout of 60ms");
  CHECK(run(ranks(1, {"--timeout", "2h", "true"})).status == 0);
}

TEST_CASE("a program may handle the first interruption, even behind a wrapper that dies of it") {
  for (const int number : {SIGINT, SIGTERM}) {
    const auto signal = std::to_string(number);
    const command graceful{rank_program, "block=" + signal, "join", "exchange", "pid", "await=" + signal, "goodbye"};
    process job{ranks(2, graceful)};
    pids_from(job, 2, " pid ");
    job.signal(number);
    CHECK(job.wait().status == 0);

    process wrapped{ranks(2, shell(R"("$@"; true)", graceful))};
    pids_from(wrapped, 2, " pid ");
    wrapped.signal(number);
    CHECK(contains(wrapped.wait().out, "rank 1 got signal " + signal));
  }
}

TEST_CASE("an interruption that is not handled, or a second one, ends the job") {
  process plain{ranks(2, {rank_program, "pid", "pause"})};
  pids_from(plain, 2, " pid ");
  plain.signal(SIGINT);
  const auto result = plain.wait();
  CHECK(result.status == 130);
  CHECK(result.err == "comm-run: the job was interrupted by signal 2 (Interrupt)\n");

  process stubborn{ranks(2, {rank_program, "block=15", "pid", "await=15", "spin"})};
  const auto pids = pids_from(stubborn, 2, " pid ");
  stubborn.signal(SIGTERM);
  pids_from(stubborn, 2, "spins");
  stubborn.signal(SIGTERM);
  check_failure(stubborn.wait(), 143, "interrupted");
  CHECK(all_end(pids));
}

TEST_CASE("Ctrl-Z stops the ranks too, and they resume with the launcher") {
  process job{ranks(1, {rank_program, "pid", "line"})};
  const int pid = pids_from(job, 1, " pid ")[0];
  job.signal(SIGTSTP);
  REQUIRE(eventually([&] { return process_state(pid) == 'T' && process_state(job.pid()) == 'T'; }));
  job.signal(SIGCONT);
  CHECK(job.wait().status == 0);
}

TEST_CASE("kill -9 of the launcher ends ranks that are busy, stopped, wrapped or plain programs") {
  const command busy{rank_program, "join", "exchange", "spin"};
  for (const auto& words : {busy, shell(R"(setsid "$@"; true)", busy), shell("sleep 100 & echo spins as $!; wait")}) {
    process job{ranks(2, words)};
    const auto pids = pids_from(job, 2, "spins");
    ::kill(pids[0], SIGSTOP);
    job.signal(SIGKILL);
    CHECK(all_end(pids));
  }
}

TEST_CASE("a rank's background child outlives a job that succeeds, and does not hold it up") {
  const auto result = run(ranks(1, shell("sleep 100 & echo pid $!")));
  CHECK(result.status == 0);
  const int pid = number_at_end(result.out);
  CHECK(eventually([&] { return process_state(pid) == 'S'; }));
  ::kill(pid, SIGKILL);
}

}  // namespace
}  // namespace comm::test
