// Tasks in real processes.
#include <numeric>

#include "tests/tasks/tasks.hpp"

namespace comm::test {
namespace {

task<> use_everything(actor_self /*self*/, team world) {
  const int rank = world.rank();
  const long mine = rank + 1;
  long theirs = 0;
  const auto [in, out] = co_await all(world.recv(world.prev(), 1, theirs), world.send(world.next(), 1, mine));
  CHECK((in.from == world.prev() && out.to == world.next() && in.size == sizeof mine && theirs == world.prev() + 1));

  const std::vector<std::byte> large = pattern(3 << 20, rank);
  std::vector<std::byte> copy(large.size());
  co_await all(world.send(world.next(), 2, large), world.recv(world.prev(), 2, copy));
  CHECK((copy == pattern(copy.size(), world.prev())));

  co_await world.send(world.next(), 3, buffer{77});
  const probed seen = co_await world.matched_probe(any_source, 3);
  const received taken = co_await world.recv(seen.message);
  CHECK((seen.from == world.prev() && taken.data.size() == 77));

  std::vector<long> cells(world.size());
  std::vector<region> regions(world.size());
  const region own = world.expose(cells, permission::writable);
  co_await world.allgather(own, regions);
  for (const region& each : regions) co_await world.put(each, rank * sizeof(long), mine);
  co_await world.barrier();
  co_await world.withdraw(own);
  CHECK(std::reduce(cells.begin(), cells.end()) == 6);

  const long total = co_await world.allreduce(mine + theirs, sum);
  CHECK(total == 12);
  const team halves = co_await world.split(rank % 2, -rank);
  const int last = co_await halves.broadcast(int{rank}, 0);
  CHECK(last == (rank == 1 ? 1 : 2));
}

TEST_CASE("a root awaits messages, memory and collectives, into its own variables") {
  in_roots({.ranks = 3}, use_everything);
}

TEST_CASE("so does an actor on the pool, and a detached one") {
  in_roots({.ranks = 3}, [](actor_self self, team world) -> task<> {
    const caf::error pooled = co_await end_of(self, spawn_on_pool(world, use_everything, world));
    CHECK(!pooled);
    const caf::error detached = co_await end_of(self, self->spawn<caf::detached>(use_everything, world));
    CHECK(!detached);
  });
}

TEST_CASE("so does an actor in the application's own system") {
  in_processes({.ranks = 3}, [] {
    caf::actor_system_config config;
    register_types(config);
    caf::actor_system system{config};
    job running{{.system = &system}};
    const caf::scoped_actor waiter{system};
    const caf::actor user = system.spawn(use_everything, running.team());
    waiter->wait_for(user);
    CHECK(!caf::actor_cast<caf::local_actor*>(user)->fail_state());
  });
}

TEST_CASE("a task of an actor system that is not the job's cannot lend its variables to be written") {
  in_processes({.ranks = 1}, [] {
    job running{{.own_thread = true}};
    caf::actor_system_config config;
    caf::actor_system system{config};
    status received_as;
    const auto body = [&](team world) -> task<> {
      std::vector<int> numbers(1000, 7);
      co_await world.send(0, 1, numbers);
      received_as = co_await outcome_of(world.recv(0, 1, numbers));
      CHECK_THROWS_AS(std::ignore = world.expose(numbers), error);
    };
    const caf::scoped_actor waiter{system};
    waiter->wait_for(system.spawn(body, running.team()));
    CHECK(contains(received_as.message(), "job_options::system"));
  });
}

using squarer = caf::typed_actor<handles<long(int)>>;

squarer::behavior_type make_squarer(team world) {
  return {[world](int number) -> task<long> {
    long back = 0;
    co_await all(world.recv(world.rank(), number, back), world.send(world.rank(), number, long{number} * number));
    co_return back;
  }};
}

task<> count_down(actor_self self, caf::actor audience, int from) {
  for (; from > 0; --from) co_await mail(self, from).request(audience, caf::infinite);
}

TEST_CASE("a task looks up, spawns and asks actors on another rank") {
  in_processes({}, [] {
    caf::actor_system_config config;
    config.add_actor_type("count down", count_down);
    const auto root = [](actor_self self, team world) -> task<> {
      if (world.rank() == 1) {
        co_await publish(world, "squarer", self->spawn(make_squarer, world));
        co_return co_await wait_for_stop(world);
      }
      const squarer remote = co_await wait_for_name<squarer>(world, "squarer");
      std::vector<decltype(mail(self, 0).request(remote, 1min))> requests;
      for (int number = 1; number <= 1000; ++number) requests.push_back(mail(self, number).request(remote, 1min));
      const std::vector<long> squares = co_await all(requests);
      CHECK((squares.size() == 1000 && squares.front() == 1 && squares.back() == 1'000'000));

      std::vector<int> heard;
      self->become([&](int number) { heard.push_back(number); });
      const caf::actor audience = caf::actor_cast<caf::actor>(self);
      const caf::actor counter = co_await spawn_on(world, 1, "count down", audience, 3);
      co_await end_of(self, counter);
      CHECK((heard == std::vector{3, 2, 1}));
      const status missing = co_await outcome_of(lookup(world, "nobody"));
      CHECK(missing.code() == errc::not_found);
      stop(world);
    };
    CHECK(comm::run({.caf = &config}, root) == 0);
  });
}

TEST_CASE("every kind of wait for a rank that dies fails with that rank") {
  in_roots({.ranks = 4, .keep_going = true, .survivors = 3}, [](actor_self self, team world) -> task<> {
    const team reversed = co_await world.split(0, -world.rank());
    if (world.rank() == 1) {
      co_await world.recv(0, 0);
      die();
    }
    if (world.rank() == 0) co_await world.send(1, 0);
    std::vector<task<status>> waits;
    waits.push_back(outcome_of(reversed.recv(2, 5)));
    waits.push_back(outcome_of(world.recv(any_source, 5)));
    waits.push_back(outcome_of(world.allreduce(1, sum)));
    waits.push_back(outcome_of(mail(self, 1).request(world[1], caf::infinite)));
    std::vector<status> failures = co_await all(waits);
    const caf::error reason = co_await end_of(self, world[1]);
    failures.push_back(to_status(reason));
    for (const status& each : failures) CHECK_MESSAGE((each.code() == errc::peer_lost && each.rank() == 1), each);
  });
}

TEST_CASE("a task's variable is copied or refused by an operation that the task does not await") {
  in_roots({.ranks = 1}, [](actor_self self, team world) -> task<> {
    status refusal;
    const auto careless = [&]() -> task<> {
      std::vector<std::byte> local = pattern(1 << 20);
      world.send(0, 1, local).then(self, [] {});
      world.recv(0, 2, local)
          .then(
              self, [] {}, [&](failed& failure) { refusal = failure.outcome; });
      // Clang puts a variable in the task's frame only if it lives across an await.
      co_await sleep(0s);
    };
    co_await careless();
    const received copy = co_await world.recv(0, 1);
    CHECK(std::ranges::equal(copy.data.view(), pattern(1 << 20)));
    CHECK(contains(refusal.message(), "local variable of a task"));
  });
}

TEST_CASE("the sends of one turn keep their order, whether they end at once or have to queue") {
  in_roots({}, [](actor_self self, team world) -> task<> {
    // More than a ring holds.
    constexpr int count = 3000;
    const auto length = [](int number) -> std::size_t { return number % 500 == 250 ? 200'000 : sizeof number; };
    int answered = 0;
    std::vector<request> started;
    for (int number = 0; number < count; ++number) {
      auto send = world.send(world.next(), number, buffer::adopt(pattern(length(number), number)));
      if (number % 100 == 50)
        std::move(send).then(self, [&](sent&) { ++answered; });
      else if (number % 2 == 0)
        started.push_back(std::move(send).start());
      else
        started.push_back(world.send(world.next(), number, number).start());
    }
    for (int number = 0; number < count; ++number) {
      const received got = co_await world.recv(world.prev(), 0).mask(0);
      REQUIRE((got.tag == static_cast<std::uint64_t>(number) && got.size == length(number)));
    }
    while (answered < count / 100 || !std::ranges::all_of(started, &request::ready)) co_await sleep(100us);
    for (request& each : started) REQUIRE(each.result().outcome.ok());
  });
}

TEST_CASE("a region in a task's variable ends with that task") {
  in_roots({}, [](team world) -> task<> {
    const auto forgetful = [&]() -> task<region> {
      std::vector<long> cells(100);
      const region exposed = world.expose(cells, permission::writable);
      co_await sleep(0s);
      co_return exposed;
    };
    const region own = co_await forgetful();
    const region first = co_await world.broadcast(region{own}, 0);
    const status late = co_await outcome_of(world.put(first, 0, 1L));
    CHECK(late.code() == errc::withdrawn);
    co_await world.barrier();
  });
}

}  // namespace
}  // namespace comm::test
