// Remote atomics, and regions that lie in shared buffers.
#include <atomic>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

buffer zeros(std::size_t size, memory_kind kind) {
  buffer made{size, {kind}};
  std::ranges::fill(made.writable(), std::byte{});
  return made;
}

void check_atomics(const side& s, memory_kind kind) {
  buffer memory = zeros(64, kind);
  const auto words = memory.writable<std::int64_t>();
  const region own = s.peers.expose(words, permission::writable);
  const region theirs = trade(s, own);

  s.step("each gives the value before", [&] {
    std::int64_t previous = -1;
    s.peers.fetch_add(theirs, 8, -5, previous).wait();
    CHECK(previous == 0);
    s.peers.swap(theirs, 8, 7, previous).wait();
    CHECK(previous == -5);
    s.peers.compare_swap(theirs, 8, 6, 100, previous).wait();
    CHECK(previous == 7);
    CHECK(s.peers.compare_swap(theirs, 8, std::int64_t{7}, std::int64_t{9}).wait().data.view<std::int64_t>()[0] == 7);
    s.meet();
    CHECK(words[1] == 9);
  });
  s.step("a word of four bytes wraps round, and spares its neighbour", [&] {
    std::uint32_t previous = 1;
    s.peers.swap(theirs, 16, ~0U, previous).wait();
    s.peers.fetch_add(theirs, 16, 3, previous).wait();
    CHECK(previous == ~0U);
    s.meet();
    CHECK(words[2] == 2);
  });
  s.step("none is lost between the peer's, the owner's and the owner's plain ones", [&] {
    constexpr std::int64_t count = 2000;
    std::vector<request> pending;
    for (std::int64_t done = 0; done < count; ++done) {
      pending.push_back(s.peers.fetch_add(theirs, 24, std::int64_t{1}).start());
      s.peers.fetch_add(own, 24, std::int64_t{1}).wait();
      std::atomic_ref{words[3]}.fetch_add(1);
    }
    wait_all(pending);
    s.meet();
    CHECK(words[3] == 3 * count);
  });
  s.step("refusals", [&] {
    check_failure(outcome_of(s.peers.fetch_add(theirs, 4, std::int64_t{1})), errc::invalid_argument, {"multiple"});
    check_failure(outcome_of(s.peers.fetch_add(theirs, 64, 1)), errc::out_of_bounds);
    check_failure(outcome_of(s.peers.swap(trade(s, s.peers.expose(words)), 0, 1)), errc::refused, {"read-only"});
  });
  s.step("withdrawn", [&] {
    s.peers.withdraw(own).wait();
    s.meet();
    check_failure(outcome_of(s.peers.fetch_add(theirs, 0, 1)), errc::withdrawn);
    CHECK(words[0] == 0);
  });
}

TEST_CASE("atomics work on private memory") {
  in_pair([](const side& s) { check_atomics(s, memory_kind::heap); });
}

TEST_CASE("atomics work on a shared buffer") {
  in_pair([](const side& s) { check_atomics(s, memory_kind::shared); });
}

TEST_CASE("a region in a shared buffer takes puts and gets of any size, until it is withdrawn") {
  in_pair([](const side& s) {
    buffer memory = zeros(4 * mib, memory_kind::shared);
    const auto part = memory.writable().subspan(1000, 3 * mib);
    const region own = s.peers.expose(part, permission::writable);
    const region theirs = trade(s, own);
    for (const std::size_t size : {std::size_t{1}, std::size_t{17}, mib, mib + 1, 3 * mib - 77})
      s.step("a put lands, and a get brings it back", [&] {
        const data message = pattern(size, size);
        const completion end = s.peers.put(theirs, 77, message).wait();
        CHECK((end.peer == s.other && end.size == size));
        data back(size);
        s.peers.get(theirs, 77, back).wait();
        CHECK(same(back, message));
        s.meet();
        CHECK(same(part.subspan(77, size), message));
        CHECK((part[76] == std::byte{} && memory.view()[1077 + size] == std::byte{}));
      });
    s.step("a value is copied when the operation is made", [&] {
      double value = 1.5;
      auto later = s.peers.put(theirs, 0, value);
      value = 0;
      auto moved = std::move(later);
      std::move(moved).wait();
      s.peers.get(theirs, 0, value).wait();
      CHECK(value == 1.5);
      check_failure(s.peers.put(theirs, 3 * mib - 7, value).result().outcome, errc::out_of_bounds);
      check_failure(s.peers.put(trade(s, s.peers.expose(part)), 0, value).result().outcome, errc::refused);
    });
    s.step(
        "a peer that does nothing but put does not hold up the withdrawal, and writes nothing after it",
        [&] {
          s.await();
          s.peers.withdraw(own).wait();
          part[8] = std::byte{};
          s.await();
          CHECK(part[8] == std::byte{});
        },
        [&] {
          s.peers.put(theirs, 8, 'x').wait();
          s.nudge();
          status outcome;
          while (outcome.ok()) outcome = s.peers.put(theirs, 8, 'x').result().outcome;
          check_failure(outcome, errc::withdrawn);
          char letter = 0;
          check_failure(s.peers.get(theirs, 8, letter).result().outcome, errc::withdrawn);
          s.nudge();
        });
  });
}

TEST_CASE("within a host the owner of a shared buffer takes no part in an access") {
  if (!uses("shm")) {
    MESSAGE("skipped: it needs shm");
    return;
  }
  in_pair([](const side& s) {
    buffer memory = zeros(8, memory_kind::shared);
    const region theirs = trade(s, s.peers.expose(memory.writable(), permission::writable));
    s.step(
        "", [&] { s.stop(); },
        [&] {
          s.while_other_is_stopped([&] {
            std::int64_t previous = 0;
            s.peers.put(theirs, 0, std::int64_t{40}).wait();
            s.peers.fetch_add(theirs, 0, 2, previous).wait();
            CHECK(previous == 40);
          });
        });
    CHECK(memory.view<std::int64_t>()[0] == (s.leads ? 42 : 0));
  });
}

TEST_CASE("a rank that polls a dead peer's shared buffer, or spins for its lock, gets an error") {
  in_job({.ranks = 3, .keep_going = true, .survivors = 2}, [](team world) {
    buffer memory = zeros(8, memory_kind::shared);
    if (world.rank() == 1) {
      const region own = world.expose(memory.writable(), permission::writable);
      for (const int rank : {0, 2}) world.send(rank, 0, own).wait();
      for (const int rank : {0, 2}) world.recv(rank, 1).wait();
      die();
    }
    region theirs;
    std::int64_t flag = 0;
    world.recv(1, 0, theirs).wait();
    world.get(theirs, 0, flag).wait();
    world.send(1, 1).result();
    status outcome;
    while (outcome.ok())
      outcome =
          (world.rank() == 0 ? world.get(theirs, 0, flag) : world.compare_swap(theirs, 0, 1, 2, flag)).result().outcome;
    check_failure(outcome, errc::peer_lost, {"rank 1"});
  });
}

}  // namespace
}  // namespace comm::test
