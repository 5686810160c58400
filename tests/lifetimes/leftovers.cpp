// Whatever ends leaves nothing.
#include <thread>

#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"
#include "tests/lifetimes/heap.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using self_ptr = caf::event_based_actor*;
using blocking_ptr = caf::blocking_actor*;

/// Runs `batch` to warm up and then ten more times, which must leave under 8 bytes for each of its `items`.
void check_level(int items, const std::function<void()>& batch) {
  batch();
  batch();
  const std::int64_t before = heap_in_use();
  for (int i = 0; i < 10; ++i) batch();
  if (!can_measure_use()) return;
  const bool is_level = eventually([&] { return heap_in_use() - before < 8L * 10 * items; }, 5s);
  INFO("it grew by " << heap_in_use() - before << " bytes");
  CHECK(is_level);
}

struct server_and_clients {
  explicit server_and_clients(const variables& changes = {}) : server{settings_with(changes)} {}

  completion finish(request work, worker& client) {
    while (!work.ready()) client.progress(), server.progress();
    return work.wait();
  }

  /// A client sends one message, and closes.
  void visit(std::uint64_t tag, std::size_t size) {
    worker client;
    const int peer = client.connect(server.address());
    finish(client.send(peer, tag, buffer{size}).start(), client);
    finish(client.close(peer).start(), client);
    while (server.progress() != 0) continue;
  }

  worker server;
};

TEST_CASE("a worker keeps nothing of the clients that have gone, and later operations on their numbers fail") {
  server_and_clients all;
  int first = -1;
  check_level(300, [&] {
    for (int i = 0; i < 300; ++i) {
      all.visit(1, 8);
      const int peer = all.server.recv(any_source, 1).wait().peer;
      CHECK(peer > first);
      if (first < 0) first = peer;
    }
  });
  check_failure(outcome_of(all.server.send(first, 0)), errc::closed, {"peer 0"});
  check_failure(outcome_of(all.server.recv(first, 0)), errc::closed, {"peer 0"});
  CHECK(outcome_of(all.server.close(first)).ok());
}

TEST_CASE("the messages of clients that have gone all wait for a while, and then only a budget's worth of them") {
  server_and_clients all{{{"COMM_TAG_BUDGET", "64K"}, {"COMM_STALL_TIMEOUT", "5s"}, {"COMM_LOG", "off"}}};
  const auto count_left = [&](std::uint64_t tag) {
    int count = 0;
    while (outcome_of(all.server.recv(any_source, tag).timeout(0s)).ok()) ++count;
    return count;
  };
  for (int i = 0; i < 16; ++i) all.visit(1, 16'000);
  CHECK(count_left(1) == 16);
  for (int i = 0; i < 16; ++i) all.visit(2, 16'000);
  check_failure(outcome_of(all.server.recv(any_source, 3).timeout(5100ms)), errc::timed_out);
  CHECK(count_left(2) == 4);
}

TEST_CASE("teams leave nothing, nor do the messages that nobody received on them") {
  in_job({}, [](const team& world) {
    check_level(1000, [&] {
      for (int i = 0; i < 1000; ++i) {
        team own;
        world.split(0, -world.rank(), own).wait();
        own.send(own.next(), 1, i).wait();
        own.matched_probe(own.prev(), 1).wait();
        own.send(own.next(), 2, i).wait();
      }
    });
  });
}

TEST_CASE("monitors and waits for names leave nothing when their actors end") {
  in_roots({}, [](blocking_ptr self, team world) {
    int serial = 0;
    check_level(1000, [&] {
      for (int i = 0; i < 1000; ++i) {
        self->wait_for(self->spawn([=, name = std::to_string(++serial)](self_ptr waiter) {
          comm::monitor(waiter, world[world.next()], [](const caf::error&) {});
          comm::monitor(waiter, peer{world, world.next()}, [](const caf::error&) {});
          wait_for_name(world, name).then(waiter, [](const caf::actor&) {});
          world.recv(world.prev(), 0).post(waiter);
          waiter->quit();
        }));
      }
      world.barrier().wait();
    });
    world.barrier().wait();
  });
}

TEST_CASE("a name that is published again and again leaves nothing") {
  in_roots({}, [](blocking_ptr /*self*/, team world) {
    const std::string name = std::to_string(world.rank());
    check_level(1000, [&] {
      for (int i = 0; i < 1000; ++i) {
        publish(world, name, world[world.rank()]).wait();
        unpublish(world, name).wait();
      }
    });
    world.barrier().wait();
  });
}

/// Keeps only the newest promise, as a long poll does.
caf::behavior never_answers(self_ptr self) {
  const auto newest = std::make_shared<caf::response_promise>();
  return {[=](int) { return *newest = self->make_response_promise(); }, [=](bool) { *newest = {}; }};
}

/// Makes that many requests to `server`, and answers when all have failed.
caf::behavior impatient(self_ptr self, const caf::actor& server) {
  return {[=](int count) {
    auto done = self->make_response_promise();
    const auto left = std::make_shared<int>(count);
    for (int i = 0; i < count; ++i)
      comm::mail(self, i)
          .request(server, 1ms)
          .then([](int) {},
                [=](const caf::error&) mutable {
                  if (--*left == 0) done.deliver(count);
                });
    return done;
  }};
}

void let_requests_time_out(blocking_ptr self, const team& world) {
  if (world.rank() == 1) {
    const caf::actor server = self->spawn(never_answers);
    publish(world, "server", server).wait();
    world.barrier().wait();
    return caf::anon_send_exit(server, caf::exit_reason::kill);
  }
  const caf::actor client = self->spawn(impatient, wait_for_name(world, "server").wait());
  check_level(2000, [&] {
    for (int i = 0; i < 20; ++i)
      comm::mail(self, 100).request(client, 30s).receive([](int) {}, [](const caf::error&) { FAIL("no answer"); });
  });
  world.barrier().wait();
}

TEST_CASE("requests that time out leave nothing") {
  in_roots({}, let_requests_time_out);
}

TEST_CASE("requests that time out leave nothing in the application's own actor system") {
  in_processes({}, [] {
    caf::actor_system_config config;
    register_types(config);
    caf::actor_system system{config};
    job rank{{.system = &system}};
    const caf::scoped_actor self{system};
    let_requests_time_out(self.ptr(), rank.team());
  });
}

outcome run_exits(const std::string& way, int ranks) {
  const std::string launcher = COMM_BIN_DIR "/comm-run";
  return run({launcher, "-n", std::to_string(ranks), EXITS_PROGRAM, way});
}

TEST_CASE("a job in a global variable ends in good order after main") {
  const outcome result = run_exits("global", 3);
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.err.empty());
}

TEST_CASE("a rank that returns early from main fails those that wait for it, and its status is the job's") {
  const outcome result = run_exits("early", 3);
  INFO(result);
  CHECK(result.status == 3);
  CHECK(contains(result.err, "rank 1 has finished without sending tag 0"));
  CHECK(contains(result.err, "rank 1 exited with status 3"));
}

TEST_CASE("the status of a rank that returns early is kept if its exit outlasts the others' grace period") {
  const outcome result = run_exits("slow", 3);
  INFO(result);
  CHECK(result.status == 3);
  CHECK(contains(result.err, "rank 1 exited with status 3"));
}

TEST_CASE("a finish that fails in the job's destructor makes a status of 0 into 1, and keeps any other") {
  const outcome hidden = run({EXITS_PROGRAM, "unaware"});
  CHECK(hidden.status == 1);
  CHECK(contains(hidden.err, "it went wrong"));
  CHECK(run({EXITS_PROGRAM, "failing"}).status == 5);
}

}  // namespace
}  // namespace comm::test
