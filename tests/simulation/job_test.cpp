// The simulated job itself.
#include <doctest/doctest.h>

#include "actors/simulation/simulated_job.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::simulated_job;

const completion& end_of(simulated_job& job, request& pending) {
  REQUIRE(job.run_until([&] { return pending.ready(); }));
  return pending.result();
}

std::vector<int> order_of_arrival(std::uint64_t seed) {
  simulated_job job{{.hosts = "aaaaaa", .seed = seed}};
  for (int rank = 1; rank < job.size(); ++rank) job.world(rank).send(0, 1, buffer{10'000}).start();
  std::vector<int> order;
  for (int count = 1; count < job.size(); ++count) {
    request in = job.world(0).recv(any_source, 1).start();
    order.push_back(end_of(job, in).peer);
  }
  return order;
}

TEST_CASE("the seed alone decides the order of events") {
  CHECK(order_of_arrival(1) == order_of_arrival(1));
  CHECK(order_of_arrival(1) != order_of_arrival(2));
}

TEST_CASE("a job ends once every rank has finished, failed or been killed") {
  simulated_job job{{"abcd"}};
  job.kill(0);
  job.fail(1, {errc::aborted, "no luck"});
  job.finish(2);
  CHECK(!job.run(1h));
  CHECK(job.elapsed() == 1h);
  job.finish(3);
  REQUIRE(job.run());
  CHECK((job.was_killed(0) && !job.outcome(0)));
  CHECK(job.outcome(1).value().message() == "no luck");
  CHECK((job.outcome(2).value().ok() && job.outcome(3).value().ok()));
}

TEST_CASE("a paused rank is not dead, and goes on where it was") {
  simulated_job job{{"aa"}};
  job.pause(1);
  request out = job.world(0).send(1, 1).synchronous().start();
  request in = job.world(1).recv(0, 1).start();
  CHECK(!job.run_until([&] { return out.ready() || in.ready(); }, 1h));
  job.resume(1);
  CHECK(end_of(job, out).outcome.ok());
}

TEST_CASE("a kill can fall between any two frames of a turn") {
  constexpr std::size_t messages = 5;
  std::set<std::size_t> delivered;
  for (std::uint64_t steps = 0; steps < 20; ++steps) {
    simulated_job job{{"aa"}};
    job.kill_after(1, steps);
    for (std::size_t count = 0; count < messages; ++count) job.world(1).send(0, 1).start();
    std::size_t count = 0;
    for (; count < messages; ++count) {
      request in = job.world(0).recv(1, 1).start();
      const status& outcome = end_of(job, in).outcome;
      if (outcome.ok()) continue;
      CHECK(contains(outcome.message(), "rank 1 is lost"));
      break;
    }
    delivered.insert(count);
  }
  CHECK(delivered.size() == messages + 1);
}

TEST_CASE("a receive ends at whichever step of the transfer its sender leaves") {
  for (const auto method : {bulk_method::read, bulk_method::split, bulk_method::copy}) {
    std::set<bool> successes;
    for (std::uint64_t steps = 0; steps < 150; ++steps) {
      INFO("method ", static_cast<int>(method), ", step ", steps);
      simulated_job job{{.hosts = "aa",
                         .seed = steps,
                         .config = [=](int) { return settings{.bulk = method}; },
                         .network = {.memory = detail::sim_memory::by_cpu}}};
      request out = job.world(1).send(0, 1, buffer{100'000}).start();
      request in = job.world(0).recv(1, 1).start();
      REQUIRE(job.run_until([&] { return job.steps(1) >= steps || in.ready(); }));
      job.fail(1, {errc::aborted, "no luck"});
      successes.insert(end_of(job, in).outcome.ok());
    }
    CHECK(successes.size() == 2);
  }
}

TEST_CASE("a connection that is made while the job ends does not hold it up") {
  for (int step = 0; step < 200; ++step) {
    INFO("step ", step);
    simulated_job job{{.hosts = "aaaa", .seed = static_cast<std::uint64_t>(step)}};
    job.after(2, step * 2us, [&] { job.world(2).send(3, 1).start(); });
    for (int rank = 0; rank < job.size(); ++rank) job.finish(rank);
    REQUIRE(job.run());
    for (int rank = 0; rank < job.size(); ++rank) CHECK(job.outcome(rank).value().message() == "");
  }
}

TEST_CASE("a rank that has failed is lost to those who connect late, and does not end their job") {
  for (int step = 0; step < 200; ++step) {
    INFO("step ", step);
    simulated_job job{{.hosts = "aaa", .seed = static_cast<std::uint64_t>(step)}};
    job.fail(1, {errc::aborted, "no luck"});
    job.after(2, step * 1us, [&] { job.world(2).recv(1, 1).start(); });
    job.finish(2);
    CHECK(!job.run(1s));
    CHECK(!job.outcome(2));
    job.finish(0);
    REQUIRE(job.run());
  }
}

TEST_CASE("each method of moving large data takes its own way") {
  const auto frames_for = [](bulk_method method) {
    simulated_job job{{.hosts = "aa",
                       .config = [=](int) { return settings{.bulk = method}; },
                       .network = {.longest_delay = 1us, .memory = detail::sim_memory::by_cpu}}};
    std::size_t frames = 0;
    job.network().on_delivery = [&](int, int, detail::bytes_view) { ++frames; };
    const buffer data = buffer::adopt(std::string(100'000, 'x'));
    request out = job.world(0).send(1, 1, data).start();
    request in = job.world(1).recv(0, 1).start();
    CHECK((end_of(job, in).data == data));
    CHECK(end_of(job, out).outcome.ok());
    return frames;
  };
  // A split adds the call for help and its answer.
  CHECK(frames_for(bulk_method::split) == frames_for(bulk_method::read) + 2);
  CHECK(frames_for(bulk_method::copy) > 100'000 / 4096);
}

}  // namespace
}  // namespace comm::test
