// Times that nanoseconds cannot hold.
#include <cmath>
#include <thread>

#include <comm/simulation.hpp>

#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using namespace std::chrono;
using self_ptr = caf::event_based_actor*;
using real_seconds = std::chrono::duration<double>;

/// Calls `use` with times that are as good as never, and that overflow in different ways.
template <class Use>
void for_endless_times(Use use) {
  use(nanoseconds::max());
  use(milliseconds::max());
  use(seconds::max());
  use(hours::max());
  use(years{300});
  use(std::chrono::duration<std::uint64_t, std::nano>::max());
  use(real_seconds{INFINITY});
}

TEST_CASE("any duration converts to the nearest that nanoseconds can hold") {
  for_endless_times([](auto time) { CHECK(any_duration{time}.count() == duration::max().count()); });
  CHECK(any_duration{hours::min()}.count() == duration::min().count());
  CHECK(any_duration{real_seconds{0.1}}.count() == 100'000'000);
  CHECK(any_duration{-3ms}.count() == -3'000'000);
  CHECK(any_duration{microseconds{9'000'000'000'000'001}}.count() == 9'000'000'000'000'001'000);
  check_failure(thrown_by([] { std::ignore = any_duration{real_seconds{NAN}}; }), errc::invalid_argument, {"NaN"});
}

TEST_CASE("settings take endless times, from code and from text, and still refuse negative ones") {
  settings config;
  for_endless_times([&](auto time) {
    config.descriptor_interval = config.start_timeout = config.silence_timeout = time;
    config.stall_timeout = config.shutdown_timeout = time;
    CHECK(config.validate().message() == "");
  });
  CHECK(config.set("COMM_STALL_TIMEOUT", "99999999999999h").ok());
  CHECK(config.stall_timeout >= years{100});
  config.start_timeout = hours::min();
  check_failure(config.validate(), errc::invalid_argument, {"COMM_START_TIMEOUT"});
}

struct tally {
  int started = 0;
  int answered = 0;
  int ended_early = 0;
};

/// Waits in every way for what comes after an hour.
caf::behavior wait_for_an_hour(self_ptr self, team world, tally* counts) {
  const auto answered = [=](auto&&) { ++counts->answered; };
  const auto on_answer = [=](int) { ++counts->answered; };
  const auto on_error = [=](caf::error&) { ++counts->ended_early; };
  const auto slow = self->spawn([](self_ptr own) -> caf::behavior {
    return {[own](int) {
      auto promise = own->make_response_promise();
      team_of(own->system())
          .recv(0, 2)
          .timeout(1h)
          .then(
              own, [](received&) {}, [promise](failed&) mutable { promise.deliver(1); });
      return promise;
    }};
  });
  for_endless_times([&](auto time) {
    counts->started += 3;
    world.recv(0, 1).timeout(time).then(self, answered, on_error);
    wait_for_name(world, "late").timeout(time).then(self, answered, on_error);
    mail(self, 1).request(slow, time).then(on_answer, on_error);
    mail(self, caf::close_atom_v).delay(time).send(self);
  });
#if CAF_MAJOR_VERSION == 0 && !defined(__SANITIZE_ADDRESS__)
  // CAF's own calls, as far as the clock can tell what they have made of the time. They overflow in CAF's headers,
  // which ends a sanitized build.
  counts->started += 2;
  self->request(slow, seconds::max(), 1).then(on_answer, on_error);
  self->request(slow, nanoseconds::max(), 1).then(on_answer, on_error);
  self->delayed_send(self, nanoseconds::max(), caf::close_atom_v);
  self->spawn([=]() -> caf::behavior { return {caf::after(minutes::max()) >> [=] { ++counts->ended_early; }}; });
#endif
  mail(self, caf::ok_atom_v).delay(real_seconds{3600}).send(self);
  return {[=](caf::close_atom) { ++counts->ended_early; },
          [=](caf::ok_atom) {
            for_endless_times([&](auto) { world.send(0, 1).then(self, [](sent&) {}); });
            publish(world, "late", caf::actor_cast<caf::actor>(self)).then(self, [] {});
          }};
}

TEST_CASE("endless timeouts and delays do not end") {
  tally counts;
  simulation job = simulate({.ranks = 1}, wait_for_an_hour, &counts);
  CHECK(job.run_until([&] { return counts.started != 0 && counts.answered + counts.ended_early >= counts.started; },
                      hours::max()));
  CHECK(job.elapsed() >= 1h);
  CHECK(counts.ended_early == 0);
}

TEST_CASE("a worker waits for an endless time until it is signalled, and not at all for a negative one") {
  worker own;
  while (own.progress() != 0 || own.wait(hours::min())) continue;
  const std::jthread waker{[&] {
    std::this_thread::sleep_for(20ms);
    own.signal();
  }};
  CHECK(own.wait(seconds::max()));
}

}  // namespace
}  // namespace comm::test
