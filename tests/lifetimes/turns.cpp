// How the loop shares its time, on a simulation's clock; and what it keeps of a transport that has ended.
#include "actors/simulation/simulated_job.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using namespace detail;
using self_ptr = caf::event_based_actor*;

constexpr duration step = 20ms;

/// The time in which rank 0 has a tagged message answered by rank 1, whose actors each work on their own mail in steps.
duration time_to_answer(int actors, int mail_each) {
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

  bool is_over = false;
  for (int i = 0; i < actors; ++i) {
    const caf::actor busy = worker_frontend::of(server).env().system().spawn([&]() -> caf::behavior {
      return {[&](int) {
        if (!is_over) job.spend(step);
      }};
    });
    for (int count = 0; count < mail_each; ++count)
      compat::deliver(*caf::actor_cast<caf::abstract_actor*>(busy),
                      compat::make_element(nullptr, caf::make_message_id(), count));
  }
  const duration before = job.elapsed();
  REQUIRE(job.run_until([&] { return job.elapsed() >= before + 2 * step; }));
  const duration start = job.elapsed();
  exchange();
  is_over = true;
  return job.elapsed() - start;
}

TEST_CASE("an actor with a long run of slow mail holds up its neighbours for a few handlers only") {
  CHECK(time_to_answer(1, 1000) < 8 * step);
}

/// Asks for a poll in an hour.
class sleepy_driver final : public driver {
public:
  explicit sleepy_driver(const driver_context& context) { context.host.poll_at(context.host.now() + 1h); }

  [[nodiscard]] driver_traits describe() const override { return {.name = "sleepy"}; }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {errc::unreachable, "never"}; }
  std::size_t poll() override { return ++polls, 0; }
  bool arm() override { return true; }

  static inline int polls = 0;
};

TEST_CASE("a transport without peers leaves the run queue, and its timer ends with it") {
  worker_frontend own{
      {.drivers = {[](const driver_context& context) { return std::make_unique<sleepy_driver>(context); }}}};
  const int polls = sleepy_driver::polls;
  for (int turn = 0; turn < 100; ++turn) own.turns().progress();
  CHECK(sleepy_driver::polls == polls);
  CHECK(own.turns().next_timer() != time_point::max());
  own.close();
  CHECK(own.turns().next_timer() == time_point::max());
}

TEST_CASE("I/O has its turn between the handlers of many slow actors") {
  simulated_job job{{.hosts = "aa"}};
  const team server = job.world(1);
  bool is_over = false;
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
