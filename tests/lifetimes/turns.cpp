// How the loop shares its time, on a simulation's clock.
#include "actors/simulation/simulated_job.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using namespace detail;
using self_ptr = caf::event_based_actor*;

constexpr duration step = 20ms;

/// The time in which rank 0 has a tagged message answered by rank 1, where an actor has that much slow mail.
duration time_to_answer(int mail_count) {
  bool is_over = false;
  simulated_job job{{.hosts = "aa"}};
  const team asker = job.world(0);
  const team server = job.world(1);
  request pong;
  const auto exchange = [&] {
    server.recv(0, 0).start([=](completion&) { server.send(0, 0).start(); });
    pong = asker.recv(1, 0).start();
    asker.send(1, 0).start();
    REQUIRE(job.run_until([&] { return pong.ready(); }, 1h));
  };
  exchange();

  const caf::actor busy = worker_frontend::of(server).env().system().spawn([&]() -> caf::behavior {
    return {[&](int) {
      if (!is_over) job.spend(step);
    }};
  });
  for (int count = 0; count < mail_count; ++count)
    compat::deliver(*caf::actor_cast<caf::abstract_actor*>(busy),
                    compat::make_element(nullptr, caf::make_message_id(), count));
  const duration before = job.elapsed();
  REQUIRE(job.run_until([&] { return job.elapsed() >= before + 2 * step; }));
  const duration start = job.elapsed();
  exchange();
  is_over = true;
  return job.elapsed() - start;
}

TEST_CASE("an actor with a long run of slow mail holds up its neighbours for a few handlers only") {
  CHECK(time_to_answer(1000) < 8 * step);
}

TEST_CASE("I/O has its turn between the handlers of many slow actors") {
  bool is_over = false;
  simulated_job job{{.hosts = "aa"}};
  const team server = job.world(1);
  request first = server.recv(0, 0).start();
  job.world(0).send(1, 0).start();
  REQUIRE(job.run_until([&] { return first.ready(); }));
  request second = server.recv(0, 0).start();
  for (int i = 0; i < 1000; ++i)
    worker_frontend::of(server).env().system().spawn([&] {
      if (!is_over) job.spend(step);
    });
  const duration start = job.elapsed();
  job.world(0).send(1, 0).start();
  REQUIRE(job.run_until([&] { return second.ready(); }, 1h));
  is_over = true;
  CHECK(job.elapsed() - start < 8 * step);
}

}  // namespace
}  // namespace comm::test
