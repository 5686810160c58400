// Each way to end an operation's chain gives the same result, and each failure the same facts.
#include <sstream>
#include <unordered_set>

#include "tests/tasks/tasks.hpp"

namespace comm::test {
namespace {

/// Ends the chain of what `make` gives in each way, which must all give a `Result` that is right.
template <class Result, class Make, class IsRight>
task<> in_every_way(actor_self self, team world, Make make, IsRight is_right) {
  static_assert(std::is_same_v<decltype(make()), operation<Result>>);
  static_assert(std::is_same_v<decltype(make().wait()), Result>);
  static_assert(std::is_same_v<decltype(make().start().wait()), Result>);
  const Result awaited = co_await make();
  CHECK(is_right(awaited));

  std::atomic<int> results{0};
  const auto count = [&](Result& result) {
    CHECK(is_right(result));
    ++results;
  };
  self->become(count);
  make().post(self);
  make().then(self, count);
  make().start(count, [](const status& failure) { FAIL_CHECK(failure); });
  while (results != 3) co_await sleep(100us);

  const auto blocking = [&] {
    CHECK(is_right(make().wait()));
    auto started = make().start();
    static_assert(std::is_same_v<decltype(started.wait()), Result&>);
    CHECK(is_right(started.wait()));
  };
  const caf::error reason = co_await end_of(self, spawn_on_pool(world, blocking));
  CHECK(!reason);
}

TEST_CASE("co_await, post, then, start and wait give the same result") {
  in_roots({}, [](actor_self self, team world) -> task<> {
    const auto send = [&] { return world.send(world.next(), 4, 1.5); };
    const auto is_sent = [&](const sent& out) { return out.to == world.next() && out.size == sizeof(double); };
    co_await in_every_way<sent>(self, world, send, is_sent);
    const auto look = [&] { return world.probe(any_source, 4); };
    const auto is_probed = [&](const probed& seen) { return seen.from == world.prev() && seen.size == sizeof(double); };
    co_await in_every_way<probed>(self, world, look, is_probed);
    const auto receive = [&] { return world.recv(any_source, 4); };
    const auto is_received = [&](const received& in) {
      return in.from == world.prev() && in.data.view<double>()[0] == 1.5;
    };
    co_await in_every_way<received>(self, world, receive, is_received);

    const auto meet = [&] { return world.barrier().id(7); };
    const auto is_done = [](const done& end) { return end.id == 7; };
    co_await in_every_way<done>(self, world, meet, is_done);

    const auto add = [&] { return world.allreduce(world.rank() + 1, sum); };
    const auto is_sum = [](int total) { return total == 3; };
    co_await in_every_way<int>(self, world, add, is_sum);
    const auto reverse = [&] { return world.split(0, -world.rank()); };
    const auto is_reversed = [&](const team& made) { return made.rank() == world.next(); };
    co_await in_every_way<team>(self, world, reverse, is_reversed);

    if (world.rank() == 0) co_await publish(world, "first", world[0]);
    const auto find = [&] { return wait_for_name(world, "first"); };
    const auto is_first = [&](const caf::actor& found) { return found == world[0]; };
    co_await in_every_way<caf::actor>(self, world, find, is_first);
    co_await world.barrier();
  });
}

TEST_CASE("results and requests of different kinds share a conditional, an array and a vector") {
  in_job({}, [](team world) {
    const bool sends = world.rank() == 0;
    int value = world.rank() + 5;
    const auto first = sends ? world.send(1, 1, value).wait() : world.recv(0, 1, value).wait();
    CHECK((first.peer == world.next() && value == 5));
    auto second = sends ? world.send(1, 2, 6).start() : world.recv(0, 2, value).start();
    CHECK((second.wait().tag == 2 && value == 5 + world.rank()));
    const auto third = sends ? world.flush(1).id(3).result() : world.recv(0, 3).id(3).timeout(0s).result();
    CHECK((third.id == 3 && third.outcome.ok() == sends));

    std::array mixed{world.recv(world.prev(), 4, value).start(), world.send(world.next(), 4, 8).start()};
    static_assert(std::is_same_v<decltype(mixed), std::array<request, 2>>);
    wait_all(mixed);
    CHECK(value == 8);
    std::array alike{world.send(world.next(), 5, 9).start(), world.send(world.next(), 6, 10).start()};
    static_assert(std::is_same_v<decltype(alike), std::array<request_for<sent>, 2>>);

    auto typed = world.recv(world.prev(), 5).start();
    const received& in = typed.wait();
    std::vector<request> plain;
    plain.push_back(std::move(typed));
    plain.push_back(world.recv(world.prev(), 6, value).start());
    wait_all(plain);
    wait_all(alike);
    CHECK((&plain[0].wait() == &in && in.data.view<int>()[0] == 9 && value == 10));

    auto published = publish(world, "rank " + std::to_string(world.rank()), caf::actor{}).start();
    static_assert(std::is_void_v<decltype(published.wait())>);
    CHECK_THROWS_AS(published.wait(), error);
  });
}

struct alignas(64) padded {
  long value;
};

TEST_CASE("reductions and broadcasts take a temporary, and give the result") {
  in_job({.ranks = 3}, [](team world) {
    const int rank = world.rank();
    CHECK(world.broadcast(rank * 1.5, 2).wait() == 3.0);
    CHECK(world.broadcast(std::string(3, static_cast<char>('a' + rank)), 1).wait() == "bbb");
    CHECK(world.reduce(rank + 1, sum, 1).wait() == (rank == 1 ? 6 : rank + 1));
    CHECK(world.scan(rank + 1, sum).wait() == std::array{1, 3, 6}[rank]);
    CHECK(world.exclusive_scan(rank + 1, sum).wait() == std::array{0, 1, 3}[rank]);
    CHECK((world.allreduce(std::array{rank, -rank}, max).wait() == std::array{2, 0}));
    CHECK((world.allreduce(std::vector<long>(500'000, rank), sum).wait() == std::vector<long>(500'000, 3)));
    CHECK((world.reduce_scatter(std::vector{1, 2, 3}, sum).wait() == std::vector{3 * (rank + 1)}));
    const auto add = [](const padded& a, const padded& b) { return padded{a.value + b.value}; };
    CHECK(world.allreduce(padded{rank}, add).wait().value == 3);
    CHECK(!world.split(-1, 0).wait());

    // Nobody keeps the first one's value but the operation itself.
    world.allreduce(std::vector<long>(500'000), sum).start();
    auto copy = world.dup().start();
    auto count = world.allreduce(1, sum).start();
    wait_all(copy, count);
    CHECK((copy.wait().size() == 3 && count.wait() == 3));
    const auto uneven = copy.wait().broadcast(std::vector<int>(rank + 1), 0).result();
    CHECK((!uneven && uneven.error() == errc::mismatch));
  });
}

void take_in_order_of_arrival(const team& world) {
  if (world.rank() == 1) {
    for (const int tag : {2, 0, 1}) {
      world.send(0, tag).wait();
      world.recv(0, 9).wait();
    }
    return;
  }
  std::vector<request> requests(4);
  for (int tag = 0; tag < 3; ++tag) requests[tag] = world.recv(1, tag).start();
  std::vector<std::uint64_t> tags;
  for (std::size_t index = 0; (index = wait_any(requests)) != requests.size(); world.send(1, 9).wait())
    tags.push_back(requests[index].wait().tag);
  CHECK((tags == std::vector<std::uint64_t>{2, 0, 1}));
}

TEST_CASE("wait_any gives each request once, as it ends") {
  in_job({}, [](team world) {
    take_in_order_of_arrival(world);
    request never = world.recv(world.next(), 5).start();
    request late = world.recv(world.next(), 5).timeout(1ms).start();
    CHECK(wait_any(never, late) == 1);
    CHECK((late.result().outcome.code() == errc::timed_out && late.result().outcome.rank() == world.next()));
    worker other;
    request foreign = other.recv(any_source, 1).start();
    CHECK_THROWS_WITH(wait_any(never, foreign), "wait_any was given requests of more than one job or worker");
  });
}

TEST_CASE("wait_any works beside the loop's own thread") {
  in_processes({}, [] {
    const job running{{.own_thread = true}};
    take_in_order_of_arrival(running.team());
  });
}

TEST_CASE("an errc is a std::error_code") {
  const std::error_code code = error{errc::timed_out, "late"}.code();
  CHECK((code == errc::timed_out && code == std::errc::timed_out && code != std::errc::operation_canceled));
  CHECK((code.message() == "timed_out" && std::string{code.category().name()} == "comm"));
  CHECK(!std::error_code{errc::ok});
  CHECK(std::error_code{errc::mismatch} != std::error_code{errc::closed});
}

TEST_CASE("a peer from outside can be compared, and is named with its address") {
  const std::string key = "a key that only this test uses, and that is long";
  job server{{.own_thread = true}};
  job client;
  const std::string address = "127.0.0.1:" + std::to_string(listen(server.team(), "127.0.0.1:0", key));
  const peer first = connect(client.team(), address, key).wait();
  const peer own{client.team(), 0};
  CHECK((first == connect(client.team(), address, key).wait() && first != own && first != peer{}));
  CHECK((own == peer{client.team().dup().wait(), 0} && own != peer{server.team(), 0}));
  CHECK(std::unordered_set{first, own, first}.size() == 2);
  CHECK(std::set{first, own, first}.size() == 2);
  CHECK((first.address() == address && own.address().empty()));

  auto waiting = wait_for_name(first, "never").start();
  CHECK(server.finish().ok());
  CHECK(waiting.result().outcome.rank() == -1);
  CHECK_MESSAGE(contains(waiting.result().outcome.message(), address), waiting.result().outcome);
  std::ostringstream printed;
  printed << first << ", " << own << ", " << peer{};
  CHECK(printed.str() == "peer 1 (" + address + "), rank 0, no peer");
}

}  // namespace
}  // namespace comm::test
