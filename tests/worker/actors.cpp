// Requests, sources and queues as actors use them, and ranks on a simulated network.
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <comm/io_source.hpp>
#include <comm/queue.hpp>

#include "actors/job/member.hpp"
#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"
#include "transports/sim/sim.hpp"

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

/// Ranks on this thread, with a clock that moves only when nothing else does.
class simulation {
public:
  simulation(int size, std::uint64_t seed) : network_{{.seed = seed}} {
    std::vector<detail::bytes> records;
    for (int rank = 0; rank < size; ++rank) {
      ranks_.push_back(std::make_unique<detail::member>(detail::node_options{
          .where = detail::placement{rank, size, rank, size},
          .time = &network_,
          .only_driver = [this](const detail::driver_context& context) { return network_.make_driver(context); }}));
      records.push_back(ranks_.back()->record());
    }
    for (const auto& each : ranks_) each->join(records, {});
  }

  team operator[](int rank) const { return ranks_[rank]->world(); }
  [[nodiscard]] detail::time_point now() const { return network_.now(); }

  void kill(int rank) {
    network_.kill(ranks_[rank]->home().self().id);
    ranks_[rank].reset();
  }

  const completion& finish(request& pending) {
    run_until([&] { return pending.ready(); });
    return pending.result();
  }

  void end_job() {
    for (const auto& each : ranks_)
      if (each) detail::tell<&detail::steward::on_root_ended>(each->keeper(), status{});
    for (const auto& each : ranks_) {
      if (!each) continue;
      run_until([&] { return each->keeper().is_over(); });
      CHECK(each->keeper().outcome().message() == "");
    }
  }

private:
  void run_until(const std::function<bool()>& reached) {
    while (!reached()) {
      std::size_t events = 0;
      auto next = detail::time_point::max();
      for (const auto& each : ranks_) {
        if (!each) continue;
        events += each->home().turns().progress_fully();
        next = std::min(next, each->home().turns().next_timer());
      }
      if (events != 0) continue;
      next = std::min(next, network_.next_arrival());
      REQUIRE_MESSAGE(next != detail::time_point::max(), "the ranks wait for something that cannot come");
      network_.advance_to(next);
    }
  }

  detail::sim_network network_;
  std::vector<std::unique_ptr<detail::member>> ranks_;
};

TEST_CASE("two ranks on sim exchange small and large messages, and end their job") {
  simulation ranks{2, 1};
  for (const std::size_t size : {0, 100, 20'000, 300'000}) {
    const data message = pattern(size);
    request out = ranks[0].send(1, 1, message).start();
    request in = ranks[1].recv(0, 1).start();
    CHECK(same(ranks.finish(in).data.view(), message));
    CHECK(ranks.finish(out).outcome.ok());
  }
  ranks.end_job();
}

std::vector<int> order_of_arrival(std::uint64_t seed) {
  simulation ranks{6, seed};
  for (int rank = 1; rank < 6; ++rank) ranks[rank].send(0, 1, buffer{10'000}).start();
  std::vector<int> order;
  for (int i = 1; i < 6; ++i) {
    request in = ranks[0].recv(any_source, 1).start();
    order.push_back(ranks.finish(in).peer);
  }
  return order;
}

TEST_CASE("the seed alone decides the order of events on sim") {
  CHECK(order_of_arrival(1) == order_of_arrival(1));
  CHECK(order_of_arrival(1) != order_of_arrival(2));
}

TEST_CASE("a kill on sim fails what waits for the rank, and the others end their job") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    INFO("seed ", seed);
    const int victim = static_cast<int>(seed % 4);
    const int near = (victim + 1) % 4;
    simulation ranks{4, seed};
    ranks[victim].send(near, 1, buffer{mib}).start();
    request published = ranks[victim].send(near, 2, buffer{8}).start();
    request large = ranks[near].recv(victim, 1).start();
    request any = ranks[(victim + 2) % 4].recv(any_source, 3).start();
    request pause = ranks[near].recv(near, 4).timeout(std::chrono::microseconds{seed * 40}).start();
    ranks.finish(published);
    ranks.finish(pause);
    ranks.kill(victim);
    const std::string name = "rank " + std::to_string(victim);
    check_failure(ranks.finish(large).outcome, errc::peer_lost, {name});
    check_failure(ranks.finish(any).outcome, errc::peer_lost, {name});
    request small = ranks[near].recv(victim, 2).start();
    CHECK(ranks.finish(small).size == 8);
    ranks.end_job();
  }
}

TEST_CASE("waiting for a queue to drain fails after 60 s") {
  simulation ranks{1, 1};
  const queue line = nameless_queue(ranks[0]);
  line.send(buffer{1}).start();
  const auto start = ranks.now();
  request drained = line.drained().start();
  check_failure(ranks.finish(drained).outcome, errc::timed_out, {"drain"});
  CHECK(ranks.now() - start == 60s);
}

}  // namespace
}  // namespace comm::test
