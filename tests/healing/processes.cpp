// Real processes that die, stop, return, join and leave.
#include <doctest/doctest.h>

#include <csignal>

#include "tests/healing/healing_job.hpp"
#include "tests/launch/venue.hpp"

namespace comm::test {
namespace {

void check_ends_well(const healing_job& files, process& job) {
  files.stop();
  const outcome end = job.wait();
  INFO(end);
  CHECK(end.status == 0);
}

TEST_CASE("comm-run --restart brings back any rank, and the job ends well") {
  const healing_job files;
  process job{files.launched({"-n", "3", "--restart", "2"})};
  await_team(job, "0.0 1.0 2.0");
  ::kill(pid_of(job, "0.0"), SIGKILL);
  await_team(job, "0.1 1.0 2.0");
  ::kill(pid_of(job, "0.1"), SIGKILL);
  await_team(job, "0.2 1.0 2.0");
  check_ends_well(files, job);
}

TEST_CASE("a job whose ranks all die at once starts anew, and knows that it has") {
  const healing_job files;
  process job{files.launched({"-n", "2", "--restart", "2"})};
  await_team(job, "0.0 1.0");
  for (const int pid : {pid_of(job, "0.0"), pid_of(job, "1.0")}) ::kill(pid, SIGKILL);
  await_team(job, "0.1 1.1");
  check_ends_well(files, job);
}

TEST_CASE("a job on one host shrinks to one rank") {
  const healing_job files;
  process job{files.launched({"-n", "4", "--keep-going"})};
  await_team(job, "0.0 1.0 2.0 3.0");
  for (const int pid : {pid_of(job, "0.0"), pid_of(job, "1.0"), pid_of(job, "2.0")}) ::kill(pid, SIGKILL);
  await_team(job, "3.0");
  files.stop();
  CHECK(job.wait().status == 128 + SIGKILL);
}

TEST_CASE("a stopped rank is put out at the deadline, killed, and replaced") {
  const healing_job files;
  process job{files.launched({"-n", "3", "--restart", "1"}, 2)};
  await_team(job, "0.0 1.0 2.0");
  ::kill(pid_of(job, "0.0"), SIGSTOP);
  await_team(job, "0.1 1.0 2.0");
  check_ends_well(files, job);
}

TEST_CASE("a rank that leaves ends well and is not replaced") {
  const healing_job files;
  process job{files.launched({"-n", "3", "--restart", "1"})};
  await_team(job, "0.0 1.0 2.0");
  const int leaver = pid_of(job, "0.0");
  files.dismiss("0.0");
  await_team(job, "1.0 2.0");
  CHECK(eventually([&] { return has_ended(leaver); }));
  check_ends_well(files, job);
}

TEST_CASE("under a rendezvous rank 0 returns, a new rank joins, and a second process for a rank is refused") {
  const healing_job files;
  venue place;
  const auto start = [&](int rank) -> process& { return place.start(rank, 2, {}, files.program()); };
  const process& founder = start(0);
  process& second = start(1);
  second.wait_for_line("1.0 works with 0.0 1.0.");
  founder.signal(SIGKILL);
  second.wait_for_line("1.0 works with 1.0.");
  process& first = start(0);
  first.wait_for_line("0.1 works with 0.1 1.0.");
  process& added = start(5);
  added.wait_for_line("5.0 works with 0.1 1.0 5.0.");

  const outcome twin = start(1).wait();
  CHECK(twin.status == 1);
  CHECK_MESSAGE(contains(twin.err, "another process is running as rank 1"), twin);
  for (process* each : {&first, &second, &added}) check_ends_well(files, *each);
}

TEST_CASE("a ring of 80 ranks runs with 64 descriptors each") {
  // ASan's usual quarantine would take 20 GB. Under a sanitizer ballots stall here, which must not start a flood.
  const process_options options{.environment = {{"ASAN_OPTIONS", "quarantine_size_mb=8"}},
                                .deadline = std::chrono::minutes{4}};
  const outcome job = run(healing_job::ring(80, {"sh", "-c", "ulimit -n 64; exec \"$0\""}), options);
  INFO(job);
  CHECK(job.status == 0);
  CHECK(job.out == "the ring has 3160\n");
}

}  // namespace
}  // namespace comm::test
