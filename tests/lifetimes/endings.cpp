// Ranks, teams and workers that end while others still count on them.
#include <cstring>
#include <thread>

#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"

namespace comm::test {
namespace {

TEST_CASE("what waits for a rank that has finished fails, after all that it had sent") {
  in_job({.ranks = 3}, [](const team& world) {
    if (world.rank() == 2) world.send(1, 1, 7).wait();
    if (world.rank() != 1) return;
    check_failure(outcome_of(world.recv(2, 0)), errc::mismatch, {"rank 2 has finished", "tag 0"});
    check_failure(outcome_of(world.probe(0, 0)), errc::mismatch, {"rank 0 has finished"});
    int value = 0;
    world.recv(any_source, 1, value).wait();
    CHECK(value == 7);
    check_failure(world.recv(any_source, 1).result().outcome, errc::mismatch, {"all the other ranks have finished"});
    check_failure(outcome_of(world.send(2, 0, buffer{mib})), errc::mismatch, {"rank 2 has finished without receiving"});
  });
}

TEST_CASE("a rank that has called finish still answers from its callbacks") {
  in_job({}, [](const team& world) {
    if (world.rank() == 1) {
      world.recv(0, 0).start([=](completion&) { world.send(0, 1, 7).start(); });
      return;
    }
    // Longer than a rank without a callback takes to say that it has finished.
    check_failure(outcome_of(world.recv(1, 1).timeout(700ms)), errc::timed_out);
    world.send(1, 0).wait();
    CHECK(world.recv(1, 1).wait().size == sizeof(int));
  });
}

TEST_CASE("a team that one rank has dropped fails the others' calls and offers, and no other team's") {
  in_job({.ranks = 3}, [](const team& world) {
    team early;
    team late;
    world.dup(early).wait();
    world.dup(late).wait();
    if (world.rank() == 2) early = {};
    world.barrier().wait();
    if (world.rank() == 0) check_failure(outcome_of(early.send(2, 0, buffer{mib})), errc::closed, {"dropped the team"});
    if (world.rank() != 2) check_failure(outcome_of(early.barrier()), errc::mismatch, {"rank 2 has dropped the team"});
    if (world.rank() == 2) world.recv(0, 0).wait(), late = {};
    if (world.rank() == 0) {
      // This time the rank has been waited for before it drops the team.
      auto call = late.barrier().start();
      check_failure(outcome_of(world.recv(1, 0).timeout(300ms)), errc::timed_out);
      world.send(2, 0).wait();
      check_failure(call.result().outcome, errc::mismatch, {"rank 2 has dropped the team"});
    }
    if (world.rank() == 1) check_failure(outcome_of(late.barrier()), errc::mismatch, {"rank 2 has dropped the team"});
    world.barrier().wait();
  });
}

TEST_CASE("an operation keeps its team after the last handle has gone") {
  in_job({}, [](const team& world) {
    for (int round = 0; round < 200; ++round) {
      int total = 1;
      int heard = -1;
      std::vector<request> open;
      {
        team own;
        world.dup(own).wait();
        open.push_back(own.recv(own.prev(), 0, heard).start());
        open.push_back(own.allreduce(total, sum).start());
        open.push_back(own.send(own.next(), 0, round).start());
      }
      wait_all(open);
      REQUIRE(total == 2);
      REQUIRE(heard == round);
    }
  });
}

TEST_CASE("a worker that is destroyed during a split transfer completes the receive, and nobody writes afterwards") {
  const auto body = [](const side& pair) {
    const data sent = pattern(16 * mib);
    const data blank(sent.size());
    for (int turns = 0; turns < 24; ++turns) {
      std::optional<worker> own{std::in_place, settings_with({{"COMM_BULK", "split"}, {"COMM_LOG", "off"}})};
      const int other = own->connect(pair.trade_addresses(*own));
      if (!pair.leads) {
        own->send(other, 0, sent).result();
        pair.meet();
        continue;
      }
      data into = blank;
      int completions = 0;
      own->probe(other, 0).wait();
      own->recv(other, 0, into).start([&](completion&) { ++completions; });
      for (int turn = 0; turn < turns; ++turn) own->progress();
      own.reset();
      CHECK(completions == 1);
      std::memset(into.data(), 0, into.size());
      pair.meet();
      CHECK(std::memcmp(into.data(), blank.data(), into.size()) == 0);
    }
  };
  // libfabric's tcp provider leaks the requests to connect that it holds when it is closed.
  in_pair(body, uses("ofi") ? variables{{"ASAN_OPTIONS", "detect_leaks=0"}} : variables{});
}

TEST_CASE("a worker that is destroyed waits for a put that is landing in its region") {
  in_pair([](const side& pair) {
    const data sent = pattern(4 * mib);
    const data blank(sent.size());
    for (int round = 0; round < 12; ++round) {
      std::optional<worker> own{std::in_place, settings_with({{"COMM_LOG", "off"}})};
      const int other = own->connect(pair.trade_addresses(*own));
      if (!pair.leads) {
        region target;
        own->recv(other, 0, target).wait();
        own->put(target, 0, sent).wait();
        own->send(other, 1).wait();
        while (own->put(target, 0, sent).result().outcome.ok()) continue;
        pair.meet();
        continue;
      }
      data memory = blank;
      own->send(other, 0, own->expose(memory, permission::writable)).wait();
      own->recv(other, 1).wait();
      own.reset();
      std::memset(memory.data(), 0, memory.size());
      pair.meet();
      CHECK(std::memcmp(memory.data(), blank.data(), memory.size()) == 0);
    }
  });
}

TEST_CASE("another thread's operations end with closed, during and after finish") {
  in_processes({}, [] {
    job rank{{.own_thread = true}};
    const team world = rank.team();
    std::atomic<bool> has_begun{false};
    std::thread racer{[&] {
      for (status outcome; outcome.code() != errc::closed; has_begun = true)
        outcome = outcome_of(world.recv(world.rank(), 0).timeout(100us));
    }};
    REQUIRE(eventually([&] { return has_begun.load(); }));
    CHECK(rank.finish().ok());
    racer.join();
    std::thread{[&] {
      std::array<int, 4> cells{};
      check_failure(outcome_of(world.send(world.next(), 0, 1)), errc::closed);
      check_failure(outcome_of(world.barrier().timeout(1h)), errc::closed);
      check_failure(thrown_by([&] { static_cast<void>(world.expose(cells)); }), errc::closed);
      check_failure(thrown_by([&] { world.recv(0, 0).start([](completion&) { FAIL("it ran"); }); }), errc::closed);
    }}.join();
  });
}

TEST_CASE("an eager message for which there is no memory fails its receive, and later ones arrive") {
  if (!can_limit_memory()) return;
  if (!settings::from_environment().direct) {
    MESSAGE("skipped: without the direct path, the mailbox itself would need the memory");
    return;
  }
  in_pair(
      [](const side& pair) {
        constexpr std::size_t size = 8 << 10;
        const data message = pattern(size);
        pair.step("warm up", [&] {
          auto own = pair.peers.send(pair.other, 0, message).start();
          pair.peers.recv(pair.other, 0).wait();
          own.wait();
        });
        pair.step(
            "starve",
            [&] {
              std::vector<buffer> hoard;
              hoard.reserve(100'000);
              // Small blocks stay free, as the failure itself needs some.
              std::vector<std::string> spare(4096, std::string(200, ' '));
              for (std::size_t i = 0; i < spare.size(); i += 2) std::string{}.swap(spare[i]);
              lower_limit(RLIMIT_AS, memory_in_use().first + 8 * mib);
              while (thrown_by([&] { hoard.emplace_back(size); }).ok()) continue;
              pair.nudge();
              const status outcome = outcome_of(pair.peers.recv(pair.other, 1));
              hoard.clear();
              lower_limit(RLIMIT_AS, RLIM_INFINITY);
              check_failure(outcome, errc::exhausted);
              pair.nudge();
              CHECK(same(pair.peers.recv(pair.other, 2).wait().data.view(), message));
            },
            [&] {
              for (const int tag : {1, 2}) {
                pair.await();
                pair.peers.send(pair.other, tag, message).wait();
              }
            });
      },
      {{"COMM_RENDEZVOUS_THRESHOLD", "32K"}});
}

}  // namespace
}  // namespace comm::test
