// Layouts that one machine cannot offer, and failures at chosen moments, in simulation.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "actors/simulation/simulated_job.hpp"
#include "tests/collectives/trials.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::simulated_job;

/// What each rank calls; nothing if it stays away.
using program = std::function<std::optional<operation<done>>(const team&)>;

std::vector<request> start_all(simulated_job& job, const program& call) {
  std::vector<request> pending;
  for (int rank = 0; rank < job.size(); ++rank)
    if (auto made = call(job.world(rank))) pending.push_back(std::move(*made).start());
  return pending;
}

std::vector<status> outcomes(simulated_job& job, std::span<request> pending) {
  REQUIRE(job.run_until([&] { return std::ranges::all_of(pending, &request::ready); }));
  std::vector<status> ends;
  for (auto& each : pending) ends.push_back(each.result().outcome);
  return ends;
}

std::vector<status> outcomes(simulated_job& job, const program& call) {
  auto pending = start_all(job, call);
  return outcomes(job, pending);
}

void check_all(const std::vector<status>& ends, errc code, const std::vector<std::string>& parts = {}) {
  for (const auto& end : ends) {
    INFO(end.message());
    CHECK(end.code() == code);
    for (const auto& part : parts) CHECK_MESSAGE(contains(end.message(), part), part);
  }
}

/// Memory for calls whose results do not matter.
struct store {
  template <class T = double>
  std::span<T> operator()(std::size_t count) {
    return held.emplace_back(buffer::adopt(std::vector<T>(count))).template writable<T>();
  }

  std::deque<buffer> held;
};

void match_reference(detail::simulated_job_options shape) {
  INFO("hosts ", shape.hosts, shape.crowded ? ", crowded" : "");
  shape.network = {.max_frame = 1 << 16, .capacity = 1 << 18};
  simulated_job job{shape};
  const std::size_t medium = large_count(1) / job.size() + 1;
  for (const auto& [count, root] :
       {std::pair{std::size_t{3}, 0}, {3, job.size() - 1}, {medium, 1}, {large_count(job.size()), job.size() / 2}}) {
    std::vector<trials> ranks;
    for (int rank = 0; rank < job.size(); ++rank) ranks.emplace_back(job.world(rank), count, root);
    REQUIRE(job.run_until([&] { return std::ranges::all_of(ranks, &trials::ready); }));
    for (auto& each : ranks) each.check();
  }
}

}  // namespace

TEST_CASE("collectives match the serial reference where every rank has a CPU") {
  for (const char* hosts : {"aaa", "aaaa", "abcdef", "aaaaaaaaa"}) match_reference({hosts});
}

TEST_CASE("collectives match the serial reference on hosts with several ranks") {
  for (const char* hosts : {"aab", "aaabbbcd", "abcabca"}) match_reference({hosts});
  match_reference({.hosts = "abbbbcc", .crowded = true});
}

TEST_CASE("a sum has the same bits on every rank, however the messages are delayed") {
  for (const char* hosts : {"aaaaa", "abcabca"})
    for (const std::size_t count : {std::size_t{50}, 2 * large_count(1), 7 * large_count(1)}) {
      std::vector<double> first;
      for (std::uint64_t seed = 1; seed <= 3; ++seed) {
        std::deque<std::vector<double>> sums;
        simulated_job job{{.hosts = hosts, .seed = seed}};
        check_all(outcomes(job,
                           [&](auto& world) {
                             return world.allreduce(sums.emplace_back(awkward_terms(world.rank(), count)), sum);
                           }),
                  errc::ok);
        if (first.empty()) first = sums[0];
        for (const auto& each : sums)
          CHECK(std::ranges::equal(std::as_bytes(std::span{each}), std::as_bytes(std::span{first})));
      }
    }
}

TEST_CASE("ranks that disagree all fail, with both sides named") {
  store memory;
  struct disagreement {
    program most;
    program odd;
    std::vector<std::string> named;
  };
  const program usual = [&](auto& t) { return t.allreduce(memory(4), sum); };
  const std::vector<disagreement> cases{
      {usual, [&](auto& t) { return t.barrier(); }, {"allreduce of 4 float64 with sum", "called barrier"}},
      {usual, [&](auto& t) { return t.allreduce(memory(4), max); }, {"with sum", "with max"}},
      {usual, [&](auto& t) { return t.allreduce(memory(4), std::plus{}); }, {"with sum", "with a user's operation"}},
      {usual,
       [&](const team& t) { return t.allreduce(memory.operator()<std::int64_t>(4), sum); },
       {"4 float64", "4 int64"}},
      {usual, [&](auto& t) { return t.allreduce(memory(50000), sum); }, {"4 float64", "50000 float64"}},
      // Each of the two roots only sends.
      {[&](auto& t) { return t.broadcast(memory(1), 0); },
       [&](auto& t) { return t.broadcast(memory(1), t.rank()); },
       {"root 0", "root "}},
      // Nobody takes itself for the root.
      {[&](auto& t) { return t.reduce(memory(1), sum, t.size() - 1); },
       [&](auto& t) { return t.reduce(memory(1), sum, 0); },
       {"root 0"}},
      {[&](const team& t) { return t.broadcast(memory.operator()<std::byte>(1), 0); },
       [&](const team& t) { return t.broadcast(memory.operator()<long double>(1), 0); },
       {"std::byte", "long double"}},
      {[&](auto& t) { return t.allgather(memory(1), memory(t.size()), counts(t.size(), 1)); },
       [&](auto& t) { return t.allgather(memory(2), memory(2 * t.size()), counts(t.size(), 2)); },
       {"1+1", "2+2"}}};
  for (const char* hosts : {"aa", "aabbc"})
    for (const auto& each : cases) {
      simulated_job job{{hosts}};
      const int odd = job.size() - 1;
      const auto ends = outcomes(job, [&](auto& world) { return (world.rank() == odd ? each.odd : each.most)(world); });
      check_all(ends, errc::mismatch, each.named);
      check_all(ends, errc::mismatch, {"rank 0 called", "rank " + std::to_string(odd) + " called"});
      check_all(outcomes(job, usual), errc::mismatch, each.named);
    }
}

TEST_CASE("a share of another length than its receiver expects is named with both lengths") {
  store memory;
  for (const std::size_t sent : {1, 3, 50000}) {
    simulated_job job{{"aaaa"}};
    const auto gather = [&](auto& t) { return t.gather(memory(t.rank() == 2 ? sent : 2), memory(8), {2, 2, 2, 2}, 1); };
    check_all(outcomes(job, gather), errc::mismatch,
              {"rank 2 sent " + std::to_string(sent) + " elements, but rank 1 expects 2"});
  }
}

TEST_CASE("one rank's bad argument fails the call on all") {
  store memory;
  const std::vector<std::pair<program, std::string>> cases{
      {[&](auto& t) { return t.broadcast(memory(1), 3); }, "the team has ranks 0 to 2"},
      {[&](auto& t) { return t.allreduce(memory(2), memory(1), sum); }, "the output has 1 elements, but needs 2"},
      {[&](auto& t) { return t.scatter(memory(5), memory(2), 1); }, "the input has 5 elements, but needs 6"},
      {[&](auto& t) { return t.all_to_all(memory(4), memory(4)); }, "3 ranks cannot share evenly"},
      {[&](auto& t) {
         return t.allgather(memory(1), memory(2), {1, 1});
       },
       "there are 2 counts for 3 ranks"},
      {[&](auto& t) {
         return t.allgather(memory(1), memory(1), {~std::size_t{0}, 1, 1});
       },
       "overflows"},
      {[&](auto& t) {
         return t.all_to_all(memory(3), {1, 1, 1}, memory(3), {1, 2, 0});
       },
       "sends itself 1"}};
  for (const auto& each : cases) {
    simulated_job job{{"aaa"}};
    check_all(outcomes(job, [&](auto& t) { return t.rank() == 1 ? each.first(t) : t.barrier(); }),
              errc::invalid_argument, {"failed on rank 1", each.second});
  }
}

TEST_CASE("an exception from a user's operation fails the call on all") {
  store memory;
  simulated_job job{{"aaaa"}};
  const auto throwing = [](double, double) -> double { throw std::runtime_error{"no sum today"}; };
  check_all(outcomes(job, [&](auto& t) { return t.reduce(memory(1), throwing, 0); }), errc::aborted, {"no sum today"});
}

TEST_CASE("a timeout names the rank that has not come, also where it waits for another") {
  for (const bool crowded : {false, true})
    for (const bool paused : {false, true}) {
      simulated_job job{{.hosts = "aaaaaaaa", .crowded = crowded}};
      if (paused) job.pause(6);
      const program call = [](const team& world) -> std::optional<operation<done>> {
        if (world.rank() == 6) return std::nullopt;
        return world.barrier().timeout(world.rank() == 1 ? 1s : 10s);
      };
      for (const auto& end : outcomes(job, call)) {
        CHECK(end.code() == errc::timed_out);
        CHECK(end.message() == "collective 1 (barrier) failed on rank 1: timed out after 1s while waiting for rank 6");
      }
    }
}

TEST_CASE("a slow rank fails nothing") {
  simulated_job job{{"aabb"}};
  auto pending = start_all(job, [](const team& world) -> std::optional<operation<done>> {
    if (world.rank() == 0) return std::nullopt;
    return world.barrier().timeout(100s);
  });
  CHECK(!job.run_until([&] { return std::ranges::any_of(pending, &request::ready); }, 90s));
  pending.push_back(job.world(0).barrier().start());
  check_all(outcomes(job, pending), errc::ok);
}

TEST_CASE("a cancel fails that call and later ones, but neither an earlier one nor another team") {
  store memory;
  std::array<team, 4> copies;
  simulated_job job{{"aaaa"}};
  check_all(outcomes(job, [&](auto& t) { return t.dup(copies[t.rank()]); }), errc::ok);
  const program call = [&](auto& t) { return t.allreduce(memory(20000), sum); };
  auto earlier = start_all(job, call);
  auto cancelled = start_all(job, call);
  cancelled[2].cancel();
  check_all(outcomes(job, cancelled), errc::cancelled, {"collective 3", "failed on rank 2"});
  check_all(outcomes(job, earlier), errc::ok);
  check_all(outcomes(job, call), errc::cancelled);
  check_all(outcomes(job, [&](auto& t) { return call(copies[t.rank()]); }), errc::ok);
}

TEST_CASE("a team whose making has failed on one member is revoked on those that have it") {
  std::array<team, 4> copies;
  simulated_job job{{"aaaa"}};
  auto making = start_all(job, [&](auto& t) { return t.dup(copies[t.rank()]); });
  REQUIRE(job.run_until([&] { return std::ranges::any_of(making, &request::ready); }));
  std::ranges::find_if_not(making, &request::ready)->cancel();
  outcomes(job, making);
  const auto ends = outcomes(
      job, [&](const team& t) { return copies[t.rank()] ? std::optional{copies[t.rank()].barrier()} : std::nullopt; });
  CHECK((!ends.empty() && ends.size() < copies.size()));
  check_all(ends, errc::cancelled, {"(dup)"});
}

TEST_CASE("calls that wait for their turn leave credit for the one before them, whatever the ranks' budgets") {
  store memory;
  simulated_job job{
      {.hosts = "aaa", .config = [](int rank) { return rank == 1 ? settings{.tag_budget = 4096} : settings{}; }}};
  std::vector<request> pending;
  for (int count = 0; count < 40; ++count)
    std::ranges::move(start_all(job, [&](auto& t) { return t.scan(memory(count % 2 == 0 ? 400 : 20000), sum); }),
                      std::back_inserter(pending));
  check_all(outcomes(job, pending), errc::ok);
}

TEST_CASE("the messages of revoked teams do not keep their credit") {
  store memory;
  simulated_job job{{"aa"}};
  // Together they are more than the budget.
  for (int round = 0; round < 200; ++round) {
    std::array<team, 2> copies;
    check_all(outcomes(job, [&](auto& t) { return t.dup(copies[t.rank()]); }), errc::ok);
    const auto call = [&](auto& t) { return copies[t.rank()].allreduce(memory(4000 + t.rank()), sum); };
    check_all(outcomes(job, call), errc::mismatch);
  }
}

TEST_CASE("a death at any moment leaves no rank waiting") {
  store memory;
  for (std::uint64_t seed = 1; seed <= 24; ++seed) {
    simulated_job job{{.hosts = "aaabbc", .crowded = seed % 4 == 0, .seed = seed}};
    const program call = [&](auto& t) { return t.allreduce(memory(seed % 3 == 0 ? 20000 : 2), sum); };
    auto pending = start_all(job, call);
    job.run_until([] { return false; }, seed * 20us);
    const int victim = static_cast<int>(seed * 5 % 7 % 6);
    job.kill(victim);
    pending.erase(pending.begin() + victim);
    for (const auto& end : outcomes(job, pending)) CHECK((end.ok() || end.code() == errc::peer_lost));
    check_all(outcomes(job, [&](auto& t) { return t.rank() == victim ? std::nullopt : call(t); }), errc::peer_lost,
              {"rank " + std::to_string(victim) + " is lost"});
  }
}

TEST_CASE("a rank that dies after a call has ended for it fails that call nowhere") {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    simulated_job job{{.hosts = "aaaaaaa", .crowded = seed % 2 == 0, .seed = seed}};
    auto pending = start_all(job, [](auto& t) { return t.barrier(); });
    REQUIRE(job.run_until([&] { return std::ranges::any_of(pending, &request::ready); }));
    job.kill(static_cast<int>(std::ranges::find_if(pending, &request::ready) - pending.begin()));
    check_all(outcomes(job, pending), errc::ok);
  }
}

}  // namespace comm::test
