// The collective that waits for mail.
#include <atomic>
#include <thread>

#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

std::atomic<int> handled{0};

/// A message with `depth` left causes two more, on other ranks.
caf::behavior spread(self_ptr self, team world, bool is_slow) {
  return {[=](int depth) {
    if (is_slow) std::this_thread::sleep_for(1ms);
    ++handled;
    if (depth == 0) return;
    for (const int rank : {world.next(), world.prev()}) mail(self, depth - 1).send(world[rank]);
  }};
}

/// Checks after each of `phases` that all its mail has been handled.
void run_phases(self_ptr self, const team& world, int phases, int depth) {
  if (phases == 0) return self->quit();
  mail(self, depth).send(world[world.next()]);
  world.quiesce().then(self, [=](done&) {
    const auto total = std::make_shared<int>(handled.exchange(0));
    world.allreduce(*total, sum).then(self, [=](done&) {
      CHECK(*total == world.size() * ((2 << depth) - 1));
      run_phases(self, world, phases - 1, depth);
    });
  });
}

}  // namespace

TEST_CASE("quiesce ends when the mail and all that it causes has been handled, phase after phase") {
  in_roots({.ranks = 4}, [](self_ptr self, team world) {
    run_phases(self, world, 20, 8);
    return spread(self, world, false);
  });
}

TEST_CASE("quiesce waits for slow actors on the pool and on threads of their own, and for mail without credit") {
  in_roots({.ranks = 3, .environment = {{"COMM_MAIL_BUDGET", "4K"}}}, [](self_ptr self, team world) -> caf::behavior {
    const caf::actor helper =
        world.rank() == 0 ? spawn_on_pool(world, spread, world, true) : self->spawn<caf::detached>(spread, world, true);
    run_phases(self, world, 2, 6);
    return {[=](int depth) { mail(self, depth).send(helper); }};
  });
}

TEST_CASE("quiesce works on one rank, and without actors") {
  in_job({.ranks = 1}, [](team world) { CHECK(world.quiesce().result().outcome.ok()); });
}

TEST_CASE("quiesce fails if a rank has finished without calling it, also after a long wait for mail") {
  in_roots({}, [](self_ptr self, team world) {
    if (world.rank() == 1) return;
    const caf::actor slow = spawn_on_pool(world, spread, world, true);
    for (int count = 0; count < 300; ++count) mail(self, 0).send(slow);
    world.quiesce().then(
        self, [](done&) { FAIL("it has ended"); }, [](failed& failure) { CHECK(failure.reason == errc::mismatch); });
  });
}

TEST_CASE("quiesce times out while actors never fall silent") {
  in_roots({}, [](self_ptr self, team world) -> caf::behavior {
    mail(self, 0).send(world[world.next()]);
    world.quiesce().timeout(200ms).then(
        self, [](done&) { FAIL("it has ended"); },
        [=](failed& failure) {
          CHECK(failure.reason == errc::timed_out);
          self->quit();
        });
    return {[=](int) { mail(self, 0).send(world[world.next()]); }};
  });
}

}  // namespace comm::test
