// Requests, sources and queues as actors use them.
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <comm/io_source.hpp>
#include <comm/queue.hpp>

#include "actors/simulation/simulated_job.hpp"
#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using self_ptr = caf::event_based_actor*;

std::string own_queue_name() {
  return "/libcomm-test-" + std::to_string(::getpid());
}

/// Open, but with no name left to clean up.
queue nameless_queue(const messenger& home) {
  auto made = queue::create(home, own_queue_name(), {.exclusive = true, .message_size = 64});
  queue::unlink(made.name()).check();
  return made;
}

caf::behavior use_completions(self_ptr self, team world) {
  world.send(world.next(), 1, buffer::adopt(pattern(mib))).id(7).post(self);
  world.probe(world.prev(), 1).post(self);
  const auto ends = std::make_shared<int>(0);
  const auto count = [=] {
    if (++*ends == 3) self->quit();
  };
  return {[=](const sent& end) {
            CHECK(end.id == 7);
            CHECK(end.data.size() == mib);
            count();
          },
          [=](const probed& seen) {
            CHECK(seen.size == mib);
            check_failure(thrown_by([&] { world.recv(world.prev(), 2).start().wait(); }), errc::would_deadlock);
            world.recv(world.prev(), 1).then(self, [=](received& got) {
              CHECK(same(got.data.view(), pattern(mib)));
              count();
            });
            world.recv(world.prev(), 2).timeout(1ms).post(self);
          },
          [=](const failed& end) {
            check_failure(to_status(end.reason), errc::timed_out, {"tag 2"});
            count();
          }};
}

TEST_CASE("completions reach an actor as messages or continuations, and waiting in a handler is an error") {
  in_roots({}, use_completions);
}

caf::behavior outlive_receiver(self_ptr self, team world) {
  const queue line = nameless_queue(world);
  const auto quitter = self->spawn([=](self_ptr child) {
    world.recv(world.prev(), 1).post(child);
    line.recv().post(child);
    child->quit();
  });
  monitor(self, quitter, [=](const caf::error&) {
    world.send(world.next(), 2).post(self);
    world.recv(world.prev(), 2).then(self, [=](received&) {
      world.send(world.next(), 1, buffer{5}).post(self);
      world.recv(world.prev(), 1).then(self, [=](received& got) {
        CHECK(got.size == 5);
        line.send(buffer{6}).post(self);
        line.recv().post(self);
      });
    });
  });
  return {[](const sent&) {},
          [self, line](const received& got) {
            CHECK(got.size == 6);
            self->quit();
          }};
}

TEST_CASE("an actor's exit cancels its unmatched receives, so that they take no message") {
  in_roots({}, outlive_receiver);
}

/// A descriptor's handler starts a polled source, which feeds a queue, which feeds the actor.
caf::behavior relay(self_ptr self, team world, caf::actor parent) {
  const queue line = nameless_queue(world);
  const auto door = std::make_shared<detail::descriptor>(::eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC));
  const auto feeder = io_source::polled(world, [line, next = 0]() mutable {
    if (next == 30) return 0;
    line.send(buffer::adopt(std::to_string(next++))).start();
    return 1;
  });
  const auto opener = io_source::watching(world, door->get(), EPOLLIN, [feeder, door](std::uint32_t) {
    eventfd_t rings = 0;
    CHECK(::eventfd_read(door->get(), &rings) == 0);
    feeder.add(source_priority::low);
  });
  opener.add();
  line.recv().post(self);
  return {[=, expected = 0](const received& got) mutable {
            CHECK(got.data.text() == std::to_string(expected));
            if (++expected < 30)
              line.recv().post(self);
            else
              opener.remove().post(self);
          },
          [=](const done&) {
            mail(self, 1).send(parent);
            self->quit();
          }};
}

caf::behavior relay_on_loop_then_pool(self_ptr self, team world) {
  self->spawn(relay, world, caf::actor_cast<caf::actor>(self));
  return {[=, first = true](int) mutable {
    if (std::exchange(first, false))
      spawn_on_pool(world, relay, world, caf::actor_cast<caf::actor>(self));
    else
      self->quit();
  }};
}

TEST_CASE("sources and queues feed actors on the loop and on the pool") {
  in_roots({.ranks = 1}, relay_on_loop_then_pool);
}

TEST_CASE("waiting for a queue to drain fails after 60 s") {
  detail::simulated_job job{{"a"}};
  const queue line = nameless_queue(job.world(0));
  line.send(buffer{1}).start();
  request drained = line.drained().start();
  REQUIRE(job.run_until([&] { return drained.ready(); }, 61s));
  check_failure(drained.result().outcome, errc::timed_out, {"drain"});
  CHECK(job.elapsed() >= 60s);
}

}  // namespace
}  // namespace comm::test
