// Workers that the application turns: wake-up, closing, and a job's own thread.
#include <sys/epoll.h>

#include <thread>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

/// Two workers on one thread. Only `a` knows the other's address.
struct two_workers {
  explicit two_workers(const variables& changes = {}) : a{settings_with(changes)}, b{settings_with(changes)} {}

  completion finish(request pending) {
    REQUIRE(eventually([&] {
      while (a.progress() + b.progress() != 0) continue;
      return pending.ready();
    }));
    return pending.result();
  }

  /// Connects them, and gives `b`'s number for `a`.
  int greet() {
    a.send(to_b, 0).start();
    const int to_a = finish(b.recv(any_source, 0).start()).peer;
    b.send(to_a, 0).start();
    finish(a.recv(to_b, 0).start()).outcome.check();
    return to_a;
  }

  worker a;
  worker b;
  int to_b = a.connect(b.address());
};

void arm_when_idle(worker& own) {
  while (own.arm() == arm_result::busy) own.progress();
}

TEST_CASE("the descriptor follows arm and signal") {
  worker own;
  const int fd = own.event_fd();
  CHECK_FALSE(readable(fd));
  CHECK(own.progress() == 0);

  REQUIRE(own.arm() == arm_result::ok);
  CHECK_FALSE(readable(fd));
  own.signal();
  CHECK(readable(fd));
  arm_when_idle(own);
  CHECK_FALSE(readable(fd));

  own.signal();
  CHECK(own.arm() == arm_result::busy);
  CHECK(own.arm() == arm_result::ok);

  own.signal();
  own.signal();
  CHECK(own.wait());
  CHECK_FALSE(own.wait(10ms));

  std::jthread other{[&] { own.signal(); }};
  CHECK(own.wait());
  other.join();

  const detail::descriptor set{::epoll_create1(EPOLL_CLOEXEC)};
  own.add_to_epoll(set.get(), 0xfeed'0000'beef);
  arm_when_idle(own);
  epoll_event event{};
  CHECK(::epoll_wait(set.get(), &event, 1, 0) == 0);
  own.signal();
  REQUIRE(::epoll_wait(set.get(), &event, 1, 0) == 1);
  CHECK(std::uint64_t{event.data.u64} == 0xfeed'0000'beef);
  check_failure(thrown_by([&] { own.add_to_epoll(-1, 0); }), errc::system, {"epoll"});

  request timed = own.recv(any_source, 0).timeout(5ms).start();
  sleep_until(own, [&] { return timed.ready(); });
  check_failure(timed.result().outcome, errc::timed_out);
}

TEST_CASE("two workers in one process talk, and arm answers busy while a message is unread") {
  two_workers both;
  auto& [a, b, to_b] = both;
  const int to_a = both.greet();
  CHECK(a.connect(b.address()) == to_b);
  CHECK(b.connect(a.address()) == to_a);

  request in = b.recv(to_a, 1).start();
  arm_when_idle(b);
  request out = a.send(to_b, 1, buffer{8}).start();
  while (!readable(b.event_fd())) a.progress();
  CHECK(b.arm() == arm_result::busy);
  CHECK(b.arm() == arm_result::busy);
  CHECK_FALSE(in.ready());
  CHECK(b.progress() > 0);
  sleep_until(b, [&] { return in.ready(); });
  CHECK(in.wait().size == 8);

  const data large = pattern(2 * mib);
  out = b.send(to_a, 2, large).start();
  CHECK(same(both.finish(a.recv(to_b, 2).start()).data.view(), large));
  CHECK(both.finish(std::move(out)).outcome.ok());

  in = a.recv(to_b, 3).start();
  request own = b.recv(to_a, 3).start();
  { const worker ending = std::move(b); }
  check_failure(own.result().outcome, errc::closed);
  check_failure(in.result().outcome, errc::peer_lost, {"peer 0"});
}

TEST_CASE("one thread that sends 20000 bytes on a new endpoint and waits on the sender never hangs") {
  for (const bool drains : {true, false}) {
    two_workers both{{{"COMM_RENDEZVOUS_THRESHOLD", "off"}, {"COMM_ZERO_COPY_THRESHOLD", "10000"}}};
    const data message = pattern(20'000);
    request in = both.b.recv(any_source, 1).start();
    request out = both.a.send(both.to_b, 1, message).start();
    while (!out.ready()) {
      REQUIRE(both.a.wait(60s));
      while (both.a.progress() + both.b.progress() != 0 && drains) continue;
    }
    out.wait();
    CHECK(same(both.finish(std::move(in)).data.view(), message));
  }
}

TEST_CASE("workers that loop on progress, arm and poll get every message") {
  in_pair([](const side& job_side) {
    job_side.with_workers({{"COMM_RING_SIZE", "16K"}}, [](const side& s) {
      for (std::size_t i = 0; i < 200; ++i) {
        // Some fill the ring, so that the sender has to sleep for room too.
        const data message = pattern(i % 10 == 0 ? 30'000 + 2000 * i : i, i);
        const bool sends = s.leads == (i % 3 == 0);
        request work = sends ? s.peers.send(s.other, 1, message).start() : s.peers.recv(s.other, 1).start();
        sleep_until(s.own, [&] { return work.ready(); });
        CHECK(same(work.wait().data.view(), sends ? data{} : message));
      }
    });
  });
}

TEST_CASE("an endpoint closes gracefully or at once, and can be made again") {
  in_pair([](const side& job_side) {
    check_failure(outcome_of(job_side.own.close(job_side.other)), errc::invalid_argument, {"job"});
    worker own;
    const address theirs = job_side.trade_addresses(own);
    const side s{own, own, -1, job_side.other_pid, job_side.leads};
    const data message = pattern(mib);
    std::vector<int> numbers;
    for (const auto mode : {close_mode::graceful, close_mode::immediate, close_mode::graceful}) {
      const bool graceful = mode == close_mode::graceful;
      s.step(
          graceful ? "graceful" : "immediate",
          [&] {
            const int peer = numbers.emplace_back(own.connect(theirs));
            own.send(peer, 0).synchronous().start().wait();
            request out = own.send(peer, 1, message).start();
            request in = own.recv(peer, 2).start();
            request closing = own.close(peer, mode).start();
            check_failure(outcome_of(own.send(peer, 1)), errc::closed);
            closing.wait();
            check_failure(out.result().outcome, graceful ? errc::ok : errc::closed);
            check_failure(in.result().outcome, errc::closed);
          },
          [&] {
            const int peer = numbers.emplace_back(own.recv(any_source, 0).start().wait().peer);
            if (graceful) CHECK(same(own.recv(peer, 1).start().wait().data.view(), message));
            // An immediate close may cut its own goodbye off.
            const status end = outcome_of(own.recv(peer, 2));
            check_failure(end, graceful || end.code() != errc::peer_lost ? errc::closed : errc::peer_lost);
          });
    }
    CHECK(numbers == std::vector{0, 1, 2});
  });
}

void talk_on_own_tag(team world, std::uint64_t tag) {
  data memory(8);
  const region own = world.expose(memory, permission::writable);
  region theirs;
  world.send(world.next(), tag, std::span{&own, 1}).start();
  world.recv(world.prev(), tag, std::span{&theirs, 1}).start().wait();
  world.put(theirs, 0, buffer::adopt(pattern(8, tag))).start().wait();
  for (std::size_t i = 0; i < 60; ++i) {
    const data message = pattern(i * i * 30, tag);
    request out = world.send(world.next(), tag, message).timeout(100s).start();
    CHECK(same(world.recv(world.prev(), tag).start().wait().data.view(), message));
    out.wait();
  }
  world.withdraw(own).start().wait();
  CHECK(same(memory, pattern(8, tag)));
  request never = world.recv(world.prev(), tag).start();
  never.cancel();
  CHECK(never.result().outcome.code() == errc::cancelled);
  CHECK(outcome_of(world.recv(world.prev(), tag).timeout(1ms)).code() == errc::timed_out);
  CHECK(outcome_of(world.send(9, tag)).code() == errc::invalid_argument);
}

TEST_CASE("a job with its own thread serves several threads, and moves data while nobody waits") {
  in_processes({}, [] {
    job rank{{.own_thread = true}};
    const team world = rank.team();
    check_failure(thrown_by([&] { rank.worker().progress(); }), errc::invalid_argument, {"thread"});
    {
      std::vector<std::jthread> threads;
      for (std::uint64_t tag = 0; tag < 4; ++tag) threads.emplace_back(talk_on_own_tag, world, tag);
    }
    const request out = world.send(world.next(), 9, buffer{mib}).start();
    const request in = world.recv(world.prev(), 9).start();
    CHECK(eventually([&] { return in.ready() && out.ready(); }));
    CHECK(rank.finish().message() == "");
    check_failure(outcome_of(world.recv(world.prev(), 9)), errc::closed);
  });
}

TEST_CASE("a timeout that is over before the loop has the request still ends it") {
  in_processes({.ranks = 1}, [] {
    job rank{{.own_thread = true}};
    constexpr int count = 20000;
    std::vector<request> receives;
    receives.reserve(count);
    for (int i = 0; i < count; ++i) {
      receives.push_back(rank.team().recv(0, 1).timeout(1ns).start());
      // The loop must keep up, to meet each request as it is being handed over.
      if (i % 8 == 0) std::this_thread::sleep_for(20us);
    }
    REQUIRE(eventually([&] { return std::ranges::all_of(receives, &request::ready); }));
    CHECK(std::ranges::all_of(receives, [](request& each) { return each.result().outcome.code() == errc::timed_out; }));
  });
}

}  // namespace
}  // namespace comm::test
