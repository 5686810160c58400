// The keyed mail of a rank that leaves its job.
#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

constexpr int leaver = 1;

bool has_left(counter_job& job) {
  return std::ranges::count(members_of(job.simulated.team(0)), leaver, &member::rank) == 0;
}

bool has_ended(counter_job& job) {
  return job.simulated.outcome(leaver).code() != errc::timed_out;
}

/// Sends each key numbered messages, and counts up in the key "sum", until it is turned off.
struct traffic {
  static constexpr int keys = 24;

  task<> send(rank_context here) {
    for (number count = 1; is_on; ++count) {
      for (int key = 0; key < keys; ++key)
        mail(here.self, caf::tick_atom_v, number{leaver}, count).send(here.counters[key]);
      sent += keys;
      co_await sleep(100us);
    }
  }

  task<> count(rank_context here) {
    while (is_on) {
      const number sum =
          co_await mail(here.self, caf::add_atom_v, number{1}).request(here.counters.once(key), caf::infinite);
      CHECK(sum == ++counted);
    }
  }

  std::string key = "sum";
  bool is_on = true;
  number sent = 0;
  number counted = 0;
};

TEST_CASE("a leaver's mail comes whole and in order, while shards move before it has left and after") {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    CAPTURE(seed);
    traffic load;
    counter_job job{{.seed = seed}};
    job.run_beside_root(leaver, [&](rank_context here) { return load.send(std::move(here)); });
    job.run_beside_root(leaver, [&](rank_context here) { return load.count(std::move(here)); });
    job.pass(1ms);
    job.leave(leaver);
    job.pass(seed * 100us);
    job.simulated.add_rank();
    REQUIRE(job.simulated.run_until([&] { return has_left(job); }, 1s));
    const number counted = load.counted;
    const int activations = job.seen->activations;
    job.simulated.add_rank();
    REQUIRE(job.simulated.run_until([&] { return job.seen->activations > activations + 2; }, 1s));
    REQUIRE(job.simulated.run_until([&] { return load.counted > counted + 2; }, 1s));
    load.is_on = false;
    REQUIRE(job.simulated.run_until([&] { return has_ended(job); }, 1s));
    job.finish({0, leaver, 2, 3, 4});
    CHECK(job.seen->numbered == load.sent);
    CHECK(job.seen->gaps + job.seen->reversals == 0);
  }
}

TEST_CASE("a leaver stays until its repeatable request to an owner beyond a cut has taken effect") {
  counter_job job{{.ranks = 4, .hosts = 4}};
  const std::string key = job.key_on(3);
  job.simulated.pause(3);
  job.start(leaver, counter_job::once(key), caf::add_atom_v, number{5});
  job.leave(leaver);
  job.simulated.cut(leaver, 3);
  job.simulated.resume(3);
  job.pass(1min);
  CHECK(has_left(job));
  CHECK(job.value(0, key, caf::get_atom_v) == 5);
  job.finish({0, leaver, 2});
}

TEST_CASE("after a rank has left, its repeatable requests take effect once though their owner dies") {
  for (std::uint64_t steps = 0; steps < 12; ++steps) {
    CAPTURE(steps);
    traffic load;
    counter_job job{{.ranks = 4}};
    load.key = job.key_on(2);
    job.run_beside_root(leaver, [&](rank_context here) { return load.count(std::move(here)); });
    job.leave(leaver);
    REQUIRE(job.simulated.run_until([&] { return has_left(job); }, 1s));
    job.simulated.kill_after(2, job.simulated.steps(2) + steps);
    const number counted = load.counted;
    REQUIRE(job.simulated.run_until([&] { return load.counted > counted + 20; }, 1s));
    load.is_on = false;
    REQUIRE(job.simulated.run_until([&] { return has_ended(job); }, 1s));
    CHECK(job.value(0, load.key, caf::get_atom_v) == load.counted);
    job.finish({0, leaver, 3});
  }
}

TEST_CASE("a rank that has left and lost all the others says that its mail was not delivered") {
  bool may_send = false;
  status failure;
  counter_job job;
  job.run_beside_root(leaver, [&](rank_context here) -> task<> {
    while (!may_send) co_await sleep(1ms);
    mail(here.self, caf::get_atom_v).send(here.counters["any"]);
    const auto result =
        co_await as_expected(mail(here.self, caf::get_atom_v).request(here.counters["any"], caf::infinite));
    if (!result) failure = to_status(result.error());
  });
  job.leave(leaver);
  REQUIRE(job.simulated.run_until([&] { return has_left(job); }, 1s));
  job.pass(10ms);
  job.simulated.kill(0);
  job.simulated.kill(2);
  job.pass(10ms);
  may_send = true;
  REQUIRE(job.simulated.run());
  CHECK(contains(failure.message(), "found no rank of its job"));
  CHECK(contains(job.simulated.outcome(leaver).message(), "1 messages were discarded"));
}

}  // namespace
}  // namespace comm::test
