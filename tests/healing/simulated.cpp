// Membership, step by step, in simulated jobs that the test takes part in.
#include <doctest/doctest.h>

#include <comm/simulation.hpp>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using ranks = std::vector<int>;

/// What each rank's root has heard.
using news_by_rank = std::map<int, std::vector<std::string>>;

caf::behavior listener(caf::event_based_actor* self, team world, news_by_rank* heard) {
  subscribe<rank_down>(world, self);
  subscribe<rank_joined>(world, self);
  const auto note = [=](const std::string& text) { (*heard)[world.rank()].push_back(text); };
  return {[=](const rank_down& news) { note("down " + std::to_string(news.rank)); },
          [=](const rank_joined& news) {
            note("joined " + std::to_string(news.rank) + '.' + std::to_string(news.restarts));
            mail(self, world.rank()).send(news.root);
          },
          [=](int from) { note("greeted by " + std::to_string(from)); }, [=](stop_requested) { self->quit(); },
          [=](const std::string& /*order*/) {
            leave(world);
            self->quit();
          }};
}

settings quiet() {
  settings config;
  config.log = log_level::off;
  return config;
}

struct healing_simulation {
  explicit healing_simulation(int size, std::uint64_t seed = 1, int hosts = 1)
      : job{simulate({.ranks = size, .seed = seed, .hosts = hosts, .config = quiet()}, listener, &heard)} {
    pass(10ms);
  }

  void pass(duration time) {
    job.run_until([] { return false; }, time);
  }
  /// Starts `make(team)` on each of those ranks' first teams.
  template <class Make>
  auto start(const ranks& callers, Make make) {
    std::vector<decltype(make(team{}).start())> calls;
    for (const int rank : callers) calls.push_back(make(job.team(rank)).start());
    return calls;
  }
  template <class Calls>
  void finish(Calls& calls) {
    REQUIRE(job.run_until([&] { return std::ranges::all_of(calls, &request::ready); }, 1min));
  }
  template <class Make>
  auto call(const ranks& callers, Make make) {
    auto calls = start(callers, make);
    finish(calls);
    return calls;
  }
  template <class Operation>
  auto complete(Operation work) {
    auto started = std::move(work).start();
    REQUIRE(job.run_until([&] { return started.ready(); }, 1min));
    return started;
  }
  [[nodiscard]] ranks living(int rank) const {
    ranks all;
    for (const member& each : members_of(job.team(rank))) all.push_back(each.rank);
    return all;
  }
  errc publish_on(int rank) {
    return complete(publish(job.team(rank), "leader", job.team(rank)[rank])).result().outcome.code();
  }
  /// Sums the ranks of the job over the new teams.
  void check_sum(std::vector<request_for<regrouped>>& teams, int expected) {
    std::vector<request_for<int>> sums;
    for (auto& each : teams) {
      const regrouped& made = each.wait();
      sums.push_back(made.team.allreduce(made.job_rank_of[made.team.rank()] + 0, sum).start());
    }
    finish(sums);
    for (auto& each : sums) CHECK(each.wait() == expected);
  }
  void check_ends_well(const ranks& survivors) {
    stop(job.team(survivors[0]));
    REQUIRE(job.run());
    for (const int rank : survivors) CHECK_MESSAGE(job.outcome(rank).ok(), job.outcome(rank));
  }

  news_by_rank heard;
  simulation job;
};

pending<regrouped> plainly(const team& old) {
  return regroup(old);
}

pending<regrouped> within_a_second(const team& old) {
  return regroup(old, {.deadline = 1s});
}

TEST_CASE("survivors regroup a revoked team, and are told their new ranks") {
  healing_simulation sim{5};
  sim.job.kill(0);
  sim.job.kill(3);
  for (request& each : sim.call({1, 2, 4}, [](const team& all) { return all.barrier(); }))
    CHECK(each.result().outcome.code() == errc::peer_lost);
  auto teams = sim.call({1, 2, 4}, plainly);
  for (auto& each : teams) {
    CHECK(each.wait().new_rank_of == ranks{-1, 0, 1, -1, 2});
    CHECK(each.wait().job_rank_of == ranks{1, 2, 4});
  }
  sim.check_sum(teams, 7);
  CHECK(sim.living(4) == ranks{1, 2, 4});
  sim.check_ends_well({1, 2, 4});
}

TEST_CASE("a death at any step of a regroup leaves all with the same team") {
  std::set<std::size_t> sizes;
  for (std::uint64_t step = 0; step < 40; ++step) {
    healing_simulation sim{4, step};
    const int victim = static_cast<int>(step % 2);
    sim.job.kill_after(victim, sim.job.steps(victim) + step);
    const auto doomed = sim.start({victim}, plainly);
    auto teams = sim.call({1 - victim, 2, 3}, plainly);
    for (auto& each : teams) CHECK(each.wait().job_rank_of == teams[0].wait().job_rank_of);
    sizes.insert(teams[0].wait().job_rank_of.size());
  }
  CHECK(sizes == std::set<std::size_t>{3, 4});
}

TEST_CASE("a split team regroups in its own order, and takes nobody in") {
  healing_simulation sim{4};
  auto parts = sim.call({0, 1, 2, 3}, [](const team& all) { return all.split(all.rank() == 0 ? 0 : 1, -all.rank()); });
  sim.job.kill(2);
  sim.job.restart(2);
  sim.pass(1s);
  std::vector<request_for<regrouped>> teams;
  for (const int rank : {1, 3}) teams.push_back(regroup(parts[rank].wait()).start());
  sim.finish(teams);
  CHECK(teams[0].wait().job_rank_of == ranks{3, 1});
  CHECK(sim.complete(regroup(parts[1].wait(), {.ranks = 3})).result().outcome.code() == errc::invalid_argument);
}

TEST_CASE("survivors agree on a flag, and on who is missing") {
  healing_simulation sim{4};
  sim.job.kill(1);
  for (const int objector : {-1, 3}) {
    for (auto& each : sim.call({0, 2, 3}, [=](const team& all) { return agree(all, all.rank() != objector); })) {
      CHECK(each.wait().flag == (objector < 0));
      CHECK(each.wait().missing == ranks{1});
    }
  }
}

TEST_CASE("a stopped rank is put out at the deadline, and fails when it wakes") {
  healing_simulation sim{3};
  REQUIRE(sim.publish_on(0) == errc::ok);
  sim.job.pause(0);
  auto teams = sim.call({1, 2}, within_a_second);
  CHECK(teams[0].wait().job_rank_of == ranks{1, 2});
  CHECK(sim.publish_on(1) == errc::ok);
  sim.job.resume(0);
  sim.pass(1s);
  CHECK(contains(sim.job.outcome(0).message(), "the job has put this rank out"));
  sim.check_ends_well({1, 2});
}

TEST_CASE("a minority puts nobody out, and its call leaves no trace") {
  healing_simulation sim{3};
  const status late = sim.call({0}, within_a_second)[0].result().outcome;
  CHECK(late.code() == errc::timed_out);
  CHECK(contains(late.message(), "rank 1, rank 2"));
  auto others = sim.start({1, 2}, plainly);
  sim.pass(1s);
  CHECK_FALSE(others[0].ready());
  CHECK(sim.call({0}, plainly)[0].wait().team.size() == 3);
}

TEST_CASE("a rank whose root has ended is not waited for") {
  healing_simulation sim{3};
  caf::anon_send_exit(sim.job.team(2)[2], caf::exit_reason::user_shutdown);
  CHECK(sim.call({0, 1}, plainly)[0].wait().job_rank_of == ranks{0, 1});
  sim.check_ends_well({0, 1, 2});
}

TEST_CASE("a restarted rank is known as one, and is not its predecessor") {
  healing_simulation sim{3};
  REQUIRE(sim.publish_on(1) == errc::ok);
  const caf::actor predecessor = sim.job.team(2)[0];
  sim.job.restart(0);
  CHECK_THROWS_AS(static_cast<void>(sim.job.team(0)), error);
  sim.pass(1s);
  const team late = sim.job.team(0);
  CHECK(has_joined_late(late));
  CHECK(this_member(late).restarts == 1);
  CHECK(sim.heard[2] == std::vector<std::string>{"down 0", "joined 0.1"});
  CHECK(std::ranges::count(sim.heard[0], "greeted by 2") == 1);
  CHECK(members_of(sim.job.team(2))[0].root() != predecessor);
  CHECK(sim.complete(lookup(late, "leader")).wait() == late[1]);

  CHECK(sim.complete(late.barrier()).result().outcome.code() == errc::mismatch);
  CHECK(sim.complete(late.send(1, 7, 7)).result().outcome.code() == errc::mismatch);
  CHECK(sim.complete(agree(late, true)).result().outcome.code() == errc::mismatch);
  auto teams = sim.call({0, 1, 2}, plainly);
  CHECK(teams[1].wait().new_rank_of == ranks{-1, 1, 2});
  sim.check_sum(teams, 3);

  sim.job.kill(0);
  sim.pass(1s);
  CHECK(sim.heard[2].back() == "down 0");
  sim.check_ends_well({1, 2});
}

TEST_CASE("a regroup waits for as many ranks as it is told to, and their teams can be split") {
  healing_simulation sim{2};
  auto teams = sim.start({0, 1}, [](const team& all) { return regroup(all, {.ranks = 3}); });
  sim.pass(1s);
  CHECK_FALSE(teams[0].ready());
  CHECK(sim.job.add_rank() == 2);
  sim.pass(1s);
  teams.push_back(regroup(sim.job.team(2)).start());
  sim.finish(teams);
  sim.check_sum(teams, 3);
  std::vector<request_for<team>> reversed;
  for (auto& each : teams) reversed.push_back(each.wait().team.split(0, -each.wait().team.rank()).start());
  sim.finish(reversed);
  CHECK(reversed[2].wait().rank() == 0);

  auto fewer = sim.call({0, 1, 2}, [](const team& all) { return regroup(all, {.deadline = 1s, .ranks = 9}); });
  CHECK(fewer[0].wait().team.size() == 3);
  sim.check_ends_well({0, 1, 2});
}

TEST_CASE("a rank leaves, and its name is free") {
  healing_simulation sim{3};
  REQUIRE(sim.publish_on(0) == errc::ok);
  caf::anon_send(sim.job.team(0)[0], std::string{"leave"});
  sim.pass(1s);
  CHECK(sim.job.outcome(0).ok());
  CHECK(sim.living(1) == ranks{1, 2});
  CHECK(sim.heard[1] == std::vector<std::string>{"down 0"});
  CHECK(sim.publish_on(2) == errc::ok);
  sim.check_ends_well({1, 2});
}

TEST_CASE("a leaver ends, at whichever step it is cut off from its only neighbour in the tree") {
  for (std::uint64_t steps = 0; steps < 60; ++steps) {
    CAPTURE(steps);
    healing_simulation sim{3, 1, 3};
    const std::uint64_t cut_at = sim.job.steps(0) + steps;
    caf::anon_send(sim.job.team(2)[2], std::string{"leave"});
    sim.job.run_until([&] { return sim.job.steps(0) >= cut_at; }, 10ms);
    sim.job.cut(0, 2);
    CHECK(sim.job.run_until([&] { return !contains(sim.job.outcome(2).message(), "still run"); }, 1min));
  }
}

TEST_CASE("a rank that dies while it joins is not admitted again by a member that is cut off from it") {
  healing_simulation sim{3, 1, 3};
  sim.job.pause(2);
  const int joiner = sim.job.add_rank();
  // It has asked ranks 0 and 1 by then, and neither may let it start.
  sim.pass(700ms);
  sim.job.cut(0, joiner);
  sim.job.kill(joiner);
  sim.pass(300ms);
  const std::uint64_t steps = sim.job.steps(0);
  sim.pass(100ms);
  CHECK(sim.job.steps(0) < steps + 50);
  sim.job.resume(2);
  sim.pass(100ms);
  CHECK(sim.living(0) == ranks{0, 1, 2});
  sim.check_ends_well({0, 1, 2});
}

TEST_CASE("a job whose ranks all leave ends well") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    healing_simulation sim{3, seed};
    for (const int rank : {0, 1, 2}) {
      caf::anon_send(sim.job.team(rank)[rank], std::string{"leave"});
      sim.pass(seed * 50us);
    }
    REQUIRE(sim.job.run());
    for (const int rank : {0, 1, 2}) CHECK_MESSAGE(sim.job.outcome(rank).ok(), sim.job.outcome(rank));
  }
}

TEST_CASE("the minority of a cut has failed before its name is given away") {
  healing_simulation sim{5};
  REQUIRE(sim.publish_on(0) == errc::ok);
  for (const int near : {0, 1})
    for (const int far : {2, 3, 4}) sim.job.cut(near, far);
  CHECK(sim.publish_on(3) == errc::ok);
  for (const int rank : {0, 1}) CHECK(sim.job.outcome(rank).code() == errc::peer_lost);
  CHECK(contains(sim.job.outcome(0).message(), "cannot reach a majority"));
  sim.check_ends_well({2, 3, 4});
}

TEST_CASE("in a tie the side of the lowest rank goes on") {
  healing_simulation sim{2};
  sim.job.cut(0, 1);
  sim.pass(15s);
  sim.job.heal(0, 1);
  CHECK(sim.job.outcome(1).code() == errc::peer_lost);
  CHECK(sim.living(0) == ranks{0});
  sim.check_ends_well({0});
}

TEST_CASE("of two ranks that lose only each other, one goes") {
  healing_simulation sim{3};
  sim.job.cut(0, 2);
  CHECK(sim.publish_on(2) == errc::ok);
  sim.pass(15s);
  CHECK(sim.living(1) == ranks{0, 1});
  CHECK(contains(sim.job.outcome(2).message(), "have lost each other"));
  sim.check_ends_well({0, 1});
}

TEST_CASE("a name is found while all other ranks are stopped") {
  healing_simulation sim{3};
  REQUIRE(sim.publish_on(1) == errc::ok);
  sim.pass(10ms);
  sim.job.pause(0);
  sim.job.pause(1);
  CHECK(sim.complete(lookup(sim.job.team(2), "leader")).wait() == sim.job.team(2)[1]);
}

TEST_CASE("a job of a hundred ranks outlives the upper levels of its tree, and ends") {
  healing_simulation sim{100};
  ranks survivors;
  for (int rank = 0; rank < 100; ++rank) rank < 10 ? sim.job.kill(rank) : survivors.push_back(rank);
  sim.pass(5s);
  CHECK(sim.living(99) == survivors);
  CHECK(sim.heard[99].size() == 10);
  sim.check_ends_well(survivors);
}

}  // namespace
}  // namespace comm::test
