// The stack and the heap that awaits take. It is compiled without the optimiser, which makes no tail calls.
#include "tests/tasks/tasks.hpp"

namespace {

thread_local std::size_t allocations = 0;

}  // namespace

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(std::size_t size) {
  ++allocations;
  void* memory = std::malloc(size);
  return memory != nullptr ? memory : throw std::bad_alloc{};
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
constexpr bool can_count = CAF_MAJOR_VERSION == 0;
#else
constexpr bool can_count = false;
#endif

namespace comm::test {
namespace {

[[gnu::noinline]] std::uintptr_t stack_depth() {
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
}

task<int> at_once(int value) {
  co_return value;
}

TEST_CASE("a million awaits that end at once use no more stack than one") {
  in_roots({.ranks = 1}, [](team world) -> task<> {
    const std::uintptr_t first = stack_depth();
    long total = 0;
    for (int count = 0; count < 1'000'000; ++count) {
      const auto [one] = co_await all(at_once(1));
      total += one + co_await at_once(1);
    }
    CHECK((total == 2'000'000 && stack_depth() == first));

    co_await world.flush(0);
    const std::uintptr_t resumed = stack_depth();
    for (int count = 0; count < 1'000'000; ++count) co_await world.flush(0);
    CHECK(stack_depth() + 1024 > resumed);
  });
}

task<long> exchange(team world, long mine) {
  long theirs = 0;
  co_await all(world.recv(world.prev(), 1, theirs), world.send(world.next(), 1, mine));
  co_return co_await world.allreduce(mine + theirs, sum);
}

TEST_CASE("an await allocates nothing") {
  if (!can_count) {
    MESSAGE("skipped: counting allocations, under a sanitizer or on CAF 1, whose mail allocates");
    return;
  }
  in_roots({.environment = {{"COMM_TRANSPORTS", "shm"}, {"COMM_DIRECT", "on"}}}, [](team world) -> task<> {
    for (int warm_up = 0; warm_up < 1000; ++warm_up) co_await exchange(world, 1);
    const std::size_t before = allocations;
    long total = 0;
    for (int count = 0; count < 20'000; ++count) total += co_await exchange(world, 1);
    CHECK(total == 80'000);
    // The rank's periodic timers take a few.
    CHECK(allocations - before < 1000);
  });
}

TEST_CASE("a task whose operations all end at once lets other actors run") {
  in_roots({.ranks = 1}, [](actor_self self, team world) -> task<> {
    bool has_run = false;
    self->spawn([&] { has_run = true; });
    int awaits = 0;
    for (; !has_run && awaits < 1'000'000; ++awaits) co_await world.flush(0);
    CHECK(has_run);
  });
}

TEST_CASE("a loop of small sends gives their results in order, and lets other actors run") {
  in_roots({.environment = {{"COMM_TRANSPORTS", "shm"}}}, [](actor_self self, team world) -> task<> {
    co_await world.barrier();
    bool has_run = false;
    self->spawn([&] { has_run = true; });
    for (int count = 0; count < 200; ++count) {
      const sent end = co_await world.send(world.next(), 7, count);
      CHECK((end.to == world.next() && end.tag == 7 && end.size == sizeof count));
    }
    CHECK(has_run);
    for (int count = 0, got = -1; count < 200; ++count) {
      co_await world.recv(world.prev(), 7, got);
      CHECK(got == count);
    }
  });
}

task<> send_and_go_on(actor_self self, team world, std::vector<std::uintptr_t>* depths) {
  co_await world.send(0, 7, 1);
  depths->push_back(stack_depth());
  if (depths->size() < 2000) start(self, send_and_go_on, self, world, depths);
}

TEST_CASE("tasks that each send and start the next do not pile up on the stack") {
  in_roots({.ranks = 1}, [](actor_self self, team world) -> task<> {
    std::vector<std::uintptr_t> depths;
    start(self, send_and_go_on, self, world, &depths);
    for (int count = 0, got = 0; count < 2000; ++count) co_await world.recv(0, 7, got);
    while (depths.size() < 2000) co_await sleep(0s);
    const auto [deepest, highest] = std::ranges::minmax(depths);
    CHECK(highest - deepest < 200'000);
  });
}

TEST_CASE("a timer beside a loop of yields does not push other mail back") {
  in_roots({.ranks = 1}, [](actor_self self, team world) -> task<> {
    int ticks = 0;
    start(self, [&]() -> task<> {
      for (; ticks < 100; ++ticks) co_await sleep(200us);
    });
    while (ticks < 100) co_await sleep(0s);
    bool has_come = false;
    self->become([&](int) { has_come = true; });
    mail(self, 1).send(world[0]);
    int steps = 0;
    for (; !has_come; ++steps) co_await sleep(0s);
    CHECK(steps <= 3);
  });
}

}  // namespace
}  // namespace comm::test
