// The application's sources, and what the loop does when idle.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <atomic>
#include <thread>

#include <comm/io_source.hpp>

#include "tests/conformance/pair.hpp"

namespace {
std::atomic<long> yields{0};
}

/// Takes the C library's place in this program, to count the loop's calls.
extern "C" int sched_yield() noexcept {
  ++yields;
  return static_cast<int>(::syscall(SYS_sched_yield));
}

namespace comm::test {
namespace {

void on_both_paths(const variables& changes, const std::function<void(worker&)>& body) {
  for (const bool direct : {true, false}) {
    INFO("direct: ", direct);
    auto config = settings_with(changes);
    config.direct = direct;
    worker own{config};
    body(own);
  }
}

void turn(worker& own, int times) {
  for (int i = 0; i < times; ++i) own.progress();
}

/// How much `counter` grows in 80 turns, once what was asked for has taken effect.
int growth(worker& own, const int& counter) {
  turn(own, 16);
  const int before = counter;
  turn(own, 80);
  return counter - before;
}

struct bell {
  void ring() const { REQUIRE(::eventfd_write(fd.get(), 1) == 0); }
  void silence() const {
    eventfd_t rings = 0;
    REQUIRE(::eventfd_read(fd.get(), &rings) == 0);
  }

  detail::descriptor fd{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
};

TEST_CASE("a source has every turn or every 8th, and adding it again only moves it") {
  on_both_paths({{"COMM_DESCRIPTOR_INTERVAL", "0"}}, [](worker& own) {
    int calls = 0;
    const bell always;
    always.ring();
    for (const auto& source : {io_source::polled(own, [&] { return ++calls * 0; }),
                               io_source::watching(own, always.fd.get(), EPOLLIN, [&](std::uint32_t) { ++calls; })}) {
      CHECK(growth(own, calls) == 0);
      source.add();
      CHECK(growth(own, calls) == 80);
      source.add();
      CHECK(growth(own, calls) == 80);
      source.add(source_priority::low);
      CHECK(growth(own, calls) == 10);
      source.remove().start();
      source.add(source_priority::high);
      CHECK(growth(own, calls) == 80);
      source.remove().start().wait();
      source.remove().start().wait();
    }
  });
}

TEST_CASE("a source is never called once its removal is confirmed, whoever removes it") {
  on_both_paths({{"COMM_LOG", "off"}}, [](worker& own) {
    int calls = 0;
    std::optional<int> calls_when_confirmed;
    io_source source = io_source::polled(own, [&] {
      if (++calls == 3) source.remove().start([&](completion&) { calls_when_confirmed = calls; });
      return 1;
    });
    source.add();
    sleep_until(own, [&] { return calls_when_confirmed.has_value(); });
    turn(own, 50);
    CHECK(calls == *calls_when_confirmed);

    calls = 0;
    source = io_source::polled(own, [&] {
      source = {};
      return ++calls;
    });
    source.add();
    turn(own, 50);
    CHECK(calls == 1);
    check_failure(thrown_by([&] { source.add(); }), errc::invalid_argument, {"empty"});

    // Waiting throws, and a source that throws is removed.
    source = io_source::polled(own, [&] {
      ++calls;
      return own.recv(any_source, 0).start().wait().size;
    });
    source.add();
    turn(own, 50);
    CHECK(calls == 2);
    CHECK(own.arm() == arm_result::ok);
  });
}

TEST_CASE("a descriptor wakes a sleeping worker, and a bad one is refused") {
  on_both_paths({}, [](worker& own) {
    const bell door;
    std::uint32_t seen = 0;
    const auto source = io_source::watching(own, door.fd.get(), EPOLLIN, [&](std::uint32_t events) {
      door.silence();
      seen = events;
    });
    source.add(source_priority::low);
    while (own.arm() == arm_result::busy) own.progress();
    door.ring();
    CHECK(readable(own.event_fd()));
    sleep_until(own, [&] { return seen != 0; });
    CHECK(seen == EPOLLIN);
    source.remove().start().wait();
    while (own.arm() == arm_result::busy) own.progress();
    door.ring();
    CHECK_FALSE(readable(own.event_fd()));

    const auto adding = [&](int fd, std::uint32_t events) {
      return thrown_by([&] { io_source::watching(own, fd, events, [](std::uint32_t) {}).add(); });
    };
    const detail::descriptor file{::open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
    check_failure(adding(-1, EPOLLIN), errc::system, {"descriptor -1"});
    check_failure(adding(file.get(), EPOLLIN), errc::invalid_argument, {"always ready"});
    check_failure(adding(door.fd.get(), EPOLLIN | EPOLLET), errc::invalid_argument, {"level"});
  });
}

TEST_CASE("a busy loop checks descriptors at its interval, and on every turn while they are needed") {
  const bell always;
  always.ring();
  int calls = 0;
  const auto watch = [&](worker& own) {
    auto source = io_source::watching(own, always.fd.get(), EPOLLIN, [&](std::uint32_t) { ++calls; });
    source.add();
    return source;
  };
  on_both_paths({{"COMM_DESCRIPTOR_INTERVAL", "100000h"}}, [&](worker& own) {
    const auto source = watch(own);
    CHECK(growth(own, calls) == 0);
    {
      const descriptor_need outer{own};
      { const descriptor_need inner{own}; }
      CHECK(growth(own, calls) == 80);
    }
    CHECK(growth(own, calls) == 0);
  });
  on_both_paths({{"COMM_DESCRIPTOR_INTERVAL", "5ms"}}, [&](worker& own) {
    const auto source = watch(own);
    const auto start = std::chrono::steady_clock::now();
    for (calls = 0; calls < 5;) own.progress();
    CHECK(std::chrono::steady_clock::now() - start >= 20ms);
  });
}

TEST_CASE("an idle loop spins, yields or sleeps as its policy says") {
  for (const std::string policy : {"spin", "yield", "sleep", "adaptive"}) {
    INFO(policy);
    worker own{settings_with({{"COMM_IDLE", policy}})};
    int polls = 0;
    std::optional<int> polls_before_sleep;
    const auto source = io_source::polled(
        own, [&] { return ++polls * 0; },
        [&] {
          polls_before_sleep = polls_before_sleep.value_or(polls);
          return true;
        });
    source.add();
    yields = 0;
    check_failure(outcome_of(own.recv(any_source, 0).timeout(300ms)), errc::timed_out);
    CHECK(polls_before_sleep.has_value() == (policy == "sleep" || policy == "adaptive"));
    if (polls_before_sleep) CHECK((*polls_before_sleep == 1) == (policy == "sleep"));
    if (policy != "adaptive") CHECK((yields > 0) == (policy == "yield"));
  }
}

TEST_CASE("another thread adds, wakes and removes a source on a job's own thread") {
  job rank{{.own_thread = true}};
  const team world = rank.team();
  std::atomic<int> waiting{0};
  std::atomic<int> polls{0};
  const auto source = io_source::polled(
      world,
      [&] {
        ++polls;
        if (waiting.exchange(0) == 0) return 0;
        world.send(0, 1).start();
        return 1;
      },
      [&] { return waiting == 0; });
  for (int i = 0; i < 200; ++i) {
    source.add(i % 2 == 0 ? source_priority::high : source_priority::low);
    std::this_thread::sleep_for(std::chrono::microseconds{i * 5});
    waiting = 1;
    source.wake();
    world.recv(0, 1).start().wait();
  }
  source.remove().start().wait();
  const int polls_when_confirmed = polls;
  world.send(0, 2).synchronous().timeout(5ms).start().result();
  CHECK(polls == polls_when_confirmed);
  source.add();
  CHECK(rank.finish().ok());
  check_failure(outcome_of(source.remove()), errc::closed);
}

}  // namespace
}  // namespace comm::test
