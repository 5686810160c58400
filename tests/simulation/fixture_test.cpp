// The fixture that applications test themselves with.
#include <doctest/doctest.h>

#include <numeric>

#include <comm/simulation.hpp>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

/// Rank 0 notes who greets it or dies, until it knows of all the others.
caf::behavior roll_call(caf::event_based_actor* self, team ranks, std::vector<int>* heard) {
  if (ranks.rank() != 0) {
    mail(self, ranks.rank()).send(ranks[0]);
    return {};
  }
  subscribe<rank_down>(ranks, self);
  const auto note = [=](int rank) {
    if (std::ranges::count(*heard, std::abs(rank)) == 0) heard->push_back(rank);
    if (std::ssize(*heard) == ranks.size() - 1) self->quit();
  };
  return {note, [=](const rank_down& news) { note(-news.rank); }};
}

std::vector<int> order_for(std::uint64_t seed) {
  std::vector<int> heard;
  auto job = simulate({.ranks = 8, .seed = seed, .hosts = 2}, roll_call, &heard);
  CHECK(heard.empty());
  REQUIRE(job.run());
  for (int rank = 0; rank < 8; ++rank) CHECK(job.outcome(rank).code() == errc::ok);
  return heard;
}

stream<int> numbers_below(int end) {
  return source("count", [end, n = 0]() mutable { return n < end ? std::optional{n++} : std::nullopt; });
}

TEST_CASE("a simulation replays with its seed, and differs with another") {
  CHECK(order_for(1).size() == 7);
  CHECK(order_for(1) == order_for(1));
  CHECK(order_for(1) != order_for(2));
}

TEST_CASE("a death at any step is seen either before or after the rank's mail") {
  std::set<int> endings;
  for (std::uint64_t step = 0; step < 20; ++step) {
    std::vector<int> heard;
    auto job = simulate({}, roll_call, &heard);
    job.kill_after(1, step);
    REQUIRE(job.run());
    CHECK(job.outcome(0).ok());
    if (heard.at(0) == -1) CHECK(job.outcome(1).code() == errc::peer_lost);
    endings.insert(heard.at(0));
  }
  CHECK(endings == std::set{-1, 1});
}

TEST_CASE("a stuck simulation runs out of virtual time, and can go on") {
  std::vector<int> heard;
  auto job = simulate({.ranks = 3}, roll_call, &heard);
  job.pause(1);
  job.pause(2);
  CHECK_FALSE(job.run(24h));
  CHECK(job.elapsed() == 24h);
  CHECK(job.outcome(0).code() == errc::timed_out);
  job.kill(1);
  REQUIRE(job.run_until([&] { return !heard.empty(); }));
  job.resume(2);
  REQUIRE(job.run());
  CHECK(heard == std::vector{-1, 2});
}

TEST_CASE("a simulated pipeline redoes a dead replica's items, and reports a stage that throws") {
  std::vector<int> results;
  const auto twice = [](int n) { return 2 * n; };
  auto job = simulate({.ranks = 4}, numbers_below(500)
                                        .map("twice", twice, {.ranks = rest, .order = keep_order, .retries = 1})
                                        .sink("keep", [&](int n) { results.push_back(n / 2); }));
  REQUIRE(job.run_until([&] { return !results.empty(); }));
  REQUIRE(results.size() < 500);
  job.kill(2);
  REQUIRE(job.run());
  CHECK(job.outcome(0).code() == errc::ok);
  std::vector<int> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(results == expected);

  auto failing = simulate({}, numbers_below(5).sink("refuse", [](int) { throw std::runtime_error{"no room"}; }));
  REQUIRE(failing.run());
  CHECK(contains(failing.outcome(1).message(), "no room"));
}

TEST_CASE("misuse of a simulation is refused") {
  std::vector<int> heard;
  CHECK_THROWS_WITH(static_cast<void>(simulate({.ranks = 0}, roll_call, &heard)),
                    "this simulation can have 1 to 4096 ranks, not 0");
  CHECK_THROWS_WITH(static_cast<void>(simulate({.ranks = 2, .hosts = 3}, roll_call, &heard)),
                    "this simulation can have 1 to 2 hosts, not 3");
  auto job = simulate({}, roll_call, &heard);
  CHECK_THROWS_WITH(job.kill(2), "there is no rank 2: the simulation has ranks 0 to 1");
  CHECK_THROWS_WITH(job.team(0).recv(1, 1).start().wait(), doctest::Contains{"use run_until"});
}

}  // namespace
}  // namespace comm::test
