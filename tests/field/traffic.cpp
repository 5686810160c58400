// Traffic that is cut short, comes in floods, races with the end, or does not match.
#include <sys/mman.h>

#include <csignal>

#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"

namespace comm::test {
namespace {

/// Whoever copies the message meets a forbidden page halfway, and this process is killed there.
[[noreturn]] void die_in_mid_message(const team& world, std::size_t size) {
  buffer torn{size, {memory_kind::mmap}};
  REQUIRE(::mprotect(&torn.writable()[size / 2], size / 2, PROT_NONE) == 0);
  std::signal(SIGSEGV, [](int) { std::raise(SIGKILL); });
  // Where the kernel does the copying, the send fails instead.
  static_cast<void>(outcome_of(world.send(0, 1, torn.view()).timeout(300ms)));
  die();
}

TEST_CASE("senders that die in the middle of a message deliver none of it, and the others are served") {
  const variables by_the_sender{{"COMM_BULK", "copy"}, {"COMM_RENDEZVOUS_THRESHOLD", "256K"}};
  in_job({.ranks = 5, .environment = by_the_sender, .keep_going = true, .survivors = 3}, [](team world) {
    constexpr int before = 5;
    constexpr int in_all = 50;
    const auto message = [](int from, int number) { return pattern(3000, from * 100 + number); };
    const auto send = [&](int number) {
      world.send(0, 1, buffer::adopt(message(world.rank(), number))).start().wait();
    };
    const auto receive = [&](int from, int number) {
      CHECK(same(world.recv(from, 1).start().wait().data.view(), message(from, number)));
    };
    if (world.rank() != 0) {
      for (int number = 0; number < before; ++number) send(number);
      world.recv(0, 2).start().wait();
      if (world.rank() == 3) die_in_mid_message(world, 2 * static_cast<std::size_t>(::getpagesize()));
      if (world.rank() == 4) die_in_mid_message(world, 8 * mib);
      for (int number = before; number < in_all; ++number) send(number);
      return;
    }
    for (const int from : {1, 2, 3, 4}) {
      for (int number = 0; number < before; ++number) receive(from, number);
      world.send(from, 2).start().wait();
    }
    for (const int victim : {4, 3}) {
      const status end = outcome_of(world.recv(victim, 1));
      INFO(end.message());
      CHECK(contains(end.message(), "rank " + std::to_string(victim)));
    }
    for (int number = before; number < in_all; ++number)
      for (const int from : {1, 2}) receive(from, number);
  });
}

TEST_CASE("a flood of tiny messages before any receive stays within the budgets") {
  // The bounds are in code that all links share, so one of them gets the millions.
  const bool is_full_size = std::getenv("COMM_TRANSPORTS") == nullptr && !is_sanitized;
  const std::uint64_t count = is_full_size ? 2'000'000 : 50'000;
  const auto body = [&](const side& s) {
    const std::int64_t before = memory_in_use().second;
    const auto check_growth = [&](std::int64_t bound) {
      if (uses("ofi"))
        MESSAGE("skipped: a flood's memory on ofi, since libfabric fills its pools at the first traffic");
      else if (can_measure_use())
        CHECK(memory_in_use().second - before < bound);
    };
    std::uint64_t accepted = 0;
    if (s.leads) {
      std::uint64_t refused = 0;
      const auto on_end = [&](const completion& end) {
        accepted += end.outcome.ok() ? 1 : 0;
        refused += end.outcome.code() == errc::overloaded ? 1 : 0;
      };
      for (std::uint64_t tag = 0; tag < count; ++tag) {
        s.peers.send(s.other, tag, buffer::copy_of(std::span{&tag, 1})).start(on_end);
        // One turn is bounded in time, and in a slow build would leave sends in the worker's mailbox.
        while (tag % 64 == 0 && s.own.progress() != 0) continue;
      }
      while (s.own.progress() != 0) continue;
      check_growth(3 * std::int64_t{4 * mib});
      s.nudge();
      sleep_until(s.own, [&] { return accepted + refused == count; });
      CHECK(accepted * 256 <= (1 + 4) * mib);
      return s.tell(accepted);
    }
    s.await();
    check_growth(3 * std::int64_t{mib});
    for (std::uint64_t least = 0;; ++accepted) {
      std::uint64_t value = 0;
      const std::uint64_t tag = s.peers.recv(s.other, 0, std::span{&value, 1}).mask(0).start().wait().tag;
      if (tag == side::value_tag) return [&] { CHECK(value == accepted); }();
      REQUIRE((value == tag && tag >= least));
      least = tag + 1;
    }
  };
  in_pair(body, {{"COMM_TAG_BUDGET", "1M"}, {"COMM_BACKLOG_LIMIT", "4M"}});
}

TEST_CASE("messages of 8 bytes and 8 MiB keep their order, though their sender returns at once") {
  in_job({}, [](team world) {
    constexpr int count = 8;
    const auto message = [](int number) { return pattern(number % 2 == 0 ? 8 * mib : 8, number); };
    for (int number = 0; number < count; ++number) {
      if (world.rank() == 1)
        world.send(0, 1, buffer::adopt(message(number))).start();
      else
        CHECK(same(world.recv(1, 1).start().wait().data.view(), message(number)));
    }
  });
}

TEST_CASE("a collective names a rank with another root, one that does not call, and one that has finished") {
  in_job({.ranks = 4}, [](team world) {
    std::array<team, 2> copies;
    for (auto& each : copies) world.dup(each).start().wait();
    std::array<int, 4> values{};
    check_failure(outcome_of(copies[0].broadcast(values, world.rank() == 2 ? 1 : 0)), errc::mismatch,
                  {"rank 0 called broadcast", "rank 2 called broadcast"});
    world.barrier().start().wait();

    if (world.rank() == 3) {
      for (const int other : {0, 1, 2}) world.recv(other, 0).start().wait();
      return;
    }
    // Rank 0's clock starts only when the other two have called.
    if (world.rank() == 0)
      for (const int other : {1, 2}) world.recv(other, 0).start().wait();
    request barrier = copies[1].barrier().timeout(world.rank() == 0 ? 500ms : 1h).start();
    if (world.rank() != 0) world.send(0, 0).start().wait();
    check_failure(barrier.result().outcome, errc::timed_out, {"rank 3"});
    world.send(3, 0).start().wait();
    check_failure(outcome_of(world.allreduce(values, sum)), errc::mismatch,
                  {"rank 3 has finished without calling collective 4"});
  });
}

}  // namespace
}  // namespace comm::test
