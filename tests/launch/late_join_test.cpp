// Processes that find a running job by COMM_RENDEZVOUS.
#include "tests/launch/members.hpp"
#include "tests/launch/venue.hpp"

namespace comm::test {
namespace {

/// A job whose ranks have the records "a", "b" and so on. Rank 0 listens.
struct founded_job {
  explicit founded_job(int size) {
    for (int rank = 0; rank < size; ++rank) all.push_back(start(rank, size));
    found_job(all);
    key = all[0].ask("key");
  }

  member start(int rank, int size, const variables& changes = {}) {
    place.start(rank, size, changes, sockets.program());
    return sockets.next(rank);
  }

  /// For a process that was told to join. Checks that it has found this job.
  void check_late(const member& late, int size, const std::string& records) const {
    REQUIRE(late.reply() == "late of " + std::to_string(size));
    CHECK(late.ask("key") == key);
    CHECK(late.ask("exchange new") == records);
  }

  member join(int rank, int size, const variables& changes = {}) {
    member late = start(rank, size, changes);
    late.tell("join");
    return late;
  }

  venue place;
  member_sockets sockets;
  std::vector<member> all;
  std::string key;
};

bool comes_to_rest(const member& rank) {
  return eventually([&] { return rank.ask("gate") == "watching"; });
}

TEST_CASE("a restarted rank and a new one get the job's key and the records of the latest view") {
  founded_job job{3};
  CHECK(job.all[2].ask("host") == "2 of 3");
  job.all[1].kill();
  job.check_late(job.join(1, 3), 3, "a b c");
  job.all[0].order("view-as-first a - c");
  const member second = job.join(1, 3);
  job.check_late(second, 3, "a - c");
  CHECK(second.ask("host") == "1 of 3");

  job.all[0].order("view-as-first a B large");
  const member added = job.join(4, 9);
  job.check_late(added, 5, "a B large - -");
  CHECK(added.ask("host") == "3 of 4");
  CHECK(comes_to_rest(job.all[0]));
}

TEST_CASE("a job of one rank takes newcomers, whatever their COMM_SIZE") {
  founded_job job{1};
  for (const char* size : {"", "1", "2", "8"}) job.check_late(job.join(1, 0, {{"COMM_SIZE", size}}), 2, "a -");
  CHECK(contains(job.join(1, 0, {{"COMM_SIZE", "many"}}).reply(), "COMM_SIZE=\"many\" is not valid"));
}

TEST_CASE("a caller that comes before the gate opens is answered then") {
  venue place;
  const member_sockets sockets;
  for (const int rank : {0, 1}) place.start(rank, rank + 1, {}, sockets.program());
  const member first = sockets.next(0);
  const member second = sockets.next(1);
  CHECK(first.ask("join") == "founder of 1");
  const descriptor waiting = place.connect();
  second.tell("join");
  CHECK(first.ask("exchange a") == "a");
  first.order("view-as-first a");
  CHECK(second.reply() == "late of 2");
  await_input(waiting);
}

TEST_CASE("a newcomer that comes before the founders joins once they have met") {
  venue place;
  const member_sockets sockets;
  place.start(0, 2, {}, sockets.program());
  const member host = sockets.next(0);
  host.tell("join");
  channel early = place.sit_as(2, 3);
  place.start(1, 2, {}, sockets.program());
  const member guest = sockets.next(1);
  CHECK(guest.ask("join") == "founder of 2");
  CHECK(host.reply() == "founder of 2");
  CHECK_THROWS_WITH(exchange_through(early, "rank 0", {}, 3, 30s), "the job is running");
}

TEST_CASE("a caller with another key or encryption is turned away, and the gate carries on") {
  founded_job job{1};
  const descriptor silent = job.place.connect();
  CHECK(contains(job.join(1, 2, {{"COMM_KEY", "open barley"}}).reply(), "has another key"));
  CHECK(contains(job.join(1, 2, {{"COMM_ENCRYPTION", "off"}}).reply(), "both must agree"));
  const auto refusal = job.join(0, 1, {{"COMM_KEY", "open barley"}}).reply();
  CHECK(contains(refusal, "another rank 0 or another program has that port"));
  CHECK(contains(refusal, "has another key"));
  job.check_late(job.join(1, 2), 2, "a -");
}

TEST_CASE("a member takes the address over, and rank 0 returns as its client") {
  founded_job job{3};
  job.all[0].kill();
  job.all[1].order("view-as-first - b c");
  REQUIRE(comes_to_rest(job.all[1]));
  const member returned = job.join(0, 3);
  job.check_late(returned, 3, "- b c");
  job.all[1].order("view A b c");
  returned.order("view-as-first A b c");
  CHECK(comes_to_rest(returned));

  job.all[1].kill();
  returned.order("view-as-first A - c");
  job.check_late(job.join(1, 3), 3, "A - c");
}

TEST_CASE("a member keeps trying while a process outside its view has the address") {
  founded_job job{2};
  job.all[1].order("view-as-first a b");
  REQUIRE(comes_to_rest(job.all[1]));
  job.all[1].order("view-as-first - b");
  job.check_late(job.join(2, 3), 3, "a b -");
  CHECK(job.all[1].ask("gate") == "watching, due");
  job.all[0].order("close");
  job.check_late(job.join(2, 3), 3, "- b -");
}

TEST_CASE("ranks 0 and 1 that are both restarted find the running job, and found no other") {
  founded_job job{3};
  for (const int rank : {0, 1}) job.all[rank].kill();
  const member first = job.join(0, 3);
  const member second = job.join(1, 3);
  channel seated = job.place.sit_as(3, 4);
  job.all[2].order("view-as-first - - large");
  job.check_late(first, 3, "- - large");
  CHECK_THROWS_WITH(exchange_through(seated, "rank 0", {}, 4, 30s), "the job is running");

  SUBCASE("rank 0 is let in, and answers through its own gate") {
    first.order("view-as-first A - c");
    job.all[2].order("view-as-first A - c");
    job.check_late(second, 3, "A - c");
    CHECK(comes_to_rest(job.all[2]));
  }
  SUBCASE("rank 0 dies before that, and the member takes over without a new view") {
    first.kill();
    job.check_late(second, 3, "- - large");
  }
}

TEST_CASE("processes that found a job which then ended found the next one") {
  founded_job job{2};
  std::vector<member> next;
  for (const int rank : {0, 1}) {
    next.push_back(job.join(rank, 2));
    job.check_late(next.back(), 2, "a b");
    next.back().order("drop");
  }
  for (const auto& each : job.all) each.order("close");
  found_job(next);
  CHECK(next[1].ask("key") != job.key);
}

TEST_CASE("a caller whose gate closes before it answers dials again") {
  founded_job job{2};
  REQUIRE(::kill(job.all[0].pid(), SIGSTOP) == 0);
  const member caller = job.join(2, 3);
  REQUIRE(eventually([&] { return process_state(caller.pid()) == 'S'; }));
  job.all[0].kill();
  job.all[1].order("view-as-first - b");
  job.check_late(caller, 3, "- b -");
}

TEST_CASE("rank 0 names a silent program that has its port") {
  venue place;
  auto& host = place.start(1, 2);
  const descriptor holder = place.accept();
  host.signal(SIGKILL);
  check_failure(place.start(0, 2, {{"COMM_START_TIMEOUT", "200ms"}}).wait(), 9,
                "another rank 0 or another program has that port");
}

TEST_CASE("a member on another host does not bind the name, and tells a restarted rank 0 of the job") {
  if (!can_isolate()) return;
  const scratch_directory scratch;
  const member_sockets sockets;
  scratch.write("hosts", "10.77.0.1 first\n");
  const auto two_hosts = "cd '" + scratch.path().string() + R"('; set -e
    mount --bind hosts /etc/hosts
    unshare --net bash -ec '
      ip link add far type veth peer name near netns $PPID
      ip address add 10.77.0.2/24 dev far; ip link set far up; touch wired
      COMM_RANK=1 "$@"' bash "$@" &
    until [ -e wired ]; do sleep 0.01; done
    ip address add 10.77.0.1/24 dev near; ip link set near up
    COMM_RANK=0 "$@" || COMM_RANK=0 "$@")";
  const process hosts{
      isolated(shell(two_hosts, sockets.program())),
      {.environment = {{"COMM_RENDEZVOUS", "first:7000"}, {"COMM_KEY", std::string(32, 'k')}, {"COMM_SIZE", "2"}}}};
  std::vector<member> all;
  for (const int rank : {0, 1}) all.push_back(sockets.next(rank));
  found_job(all);
  CHECK(all[1].ask("host") == "0 of 1, open to others");
  all[0].kill();
  all[1].order("view-as-first - b");
  const member returned = sockets.next(0);
  CHECK(returned.ask("join") == "late of 2");
  CHECK(returned.ask("key") == all[1].ask("key"));
  CHECK(returned.ask("host") == "0 of 1, open to others");
}

}  // namespace
}  // namespace comm::test
