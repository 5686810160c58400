// Ranks that run out of descriptors or memory in mid-run.
#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"
#include "tests/services/test_actors.hpp"

namespace comm::test {
namespace {

std::vector<detail::descriptor> take_descriptors(std::size_t spared) {
  lower_limit(RLIMIT_NOFILE, 256);
  std::vector<detail::descriptor> hoard;
  while (hoard.emplace_back(::dup(STDERR_FILENO))) continue;
  hoard.resize(hoard.size() - 1 - spared);
  return hoard;
}

void leave_memory(std::size_t bytes) {
  lower_limit(RLIMIT_AS, memory_in_use().first + bytes);
}

/// Rank 1 calls rank 2 for the first time, when `starved` has too few descriptors. Rank 2 does not know who will call.
void call_while_starved(int starved, std::size_t spared = 0) {
  if (uses("ofi") && spared == 0) {
    MESSAGE("skipped: on ofi this would only test its control link, which is tcp");
    return;
  }
  ranks_options options{
      .ranks = 3, .environment = {{"COMM_SILENCE_TIMEOUT", "2s"}}, .keep_going = true, .survivors = 3};
  // libfabric's tcp provider leaks a connection that it has accepted and not yet heard from when it is closed.
  if (uses("ofi")) options.environment["ASAN_OPTIONS"] = "detect_leaks=0";
  const auto result = in_processes(options, [&] {
    job rank;
    const team world = rank.team();
    std::vector<detail::descriptor> hoard;
    if (world.rank() == 0) {
      for (const int other : {2, 1}) {
        world.send(other, 0).start().wait();
        world.recv(other, 0).start().wait();
      }
    } else {
      world.recv(0, 0).start().wait();
      if (world.rank() == starved) hoard = take_descriptors(spared);
      world.send(0, 0).start().wait();
      if (world.rank() == 1) CHECK_FALSE(outcome_of(world.send(2, 1).synchronous()).ok());
      // A descriptor that is freed late may give the caller a ring, so that its message arrives before its death.
      if (world.rank() == 2) CHECK_FALSE(outcome_of(world.recv(any_source, spared == 0 ? 1 : 2)).ok());
    }
    if (world.rank() == starved) check_failure(rank.finish(), errc::exhausted, {"256 open descriptors", "ulimit -n"});
  });
  if (result) CHECK_SAYS(result->err, "ulimit -n");
}

TEST_CASE("a rank with no descriptor to call a peer fails and names the limit, and nobody waits for it") {
  call_while_starved(1);
}

TEST_CASE("a rank with no descriptor to answer a peer fails and names the limit, and nobody waits for it") {
  call_while_starved(2);
}

TEST_CASE("a rank with descriptors for only a part of a connection fails and names the limit") {
  if (uses("tcp")) {
    MESSAGE("skipped: over tcp within a host, one descriptor is enough");
    return;
  }
  // On ofi the control link gets its two, and the provider none.
  call_while_starved(1, uses("ofi") ? 2 : 1);
}

TEST_CASE("a message or buffer that does not fit in memory fails alone, and says so") {
  if (!can_limit_memory()) return;
  constexpr std::size_t too_large = 72 * mib;
  in_processes({}, [] {
    CHECK(play([](const stage& on) {
            const team& world = on.ranks;
            if (world.rank() == 0) {
              const auto starved = on.hire(1);
              world.send(1, 0).start().wait();
              world.send(1, 1, buffer{too_large}).start().wait();
              CHECK_SAYS(failure_of(on.ask(starved, order::item_v, 0, std::string(too_large, 'x'))), "out of memory");
              CHECK(value_of(on.ask<int>(starved, order::add_v, 1, 2)) == 3);
              return;
            }
            world.recv(0, 0).start().wait();
            leave_memory(16 * mib);
            for (const auto kind : {memory_kind::heap, memory_kind::mmap, memory_kind::shared})
              check_failure(thrown_by([&] { buffer{too_large, {kind}}; }), errc::exhausted, {"out of memory"});
            check_failure(outcome_of(world.recv(0, 1)), errc::exhausted, {"out of memory"});
          }) == 0);
  });
}

TEST_CASE("a rank whose memory runs out inside the library says so, and ends without a signal") {
  if (!can_limit_memory()) return;
  const ranks_options options{.environment = {{"COMM_TAG_BUDGET", "1G"}}, .keep_going = true, .survivors = 1};
  const auto result = in_job(options, [](team world) {
    const data message(16 << 10);
    if (world.rank() == 1) {
      world.recv(0, 1).start().wait();
      leave_memory(8 * mib);
      world.recv(0, 2).start().wait();
    }
    status end;
    for (int sent = 0; sent < 50'000 && end.ok(); ++sent) end = outcome_of(world.send(1, 1, message));
    check_failure(end, errc::peer_lost, {"rank 1"});
  });
  if (!result) return;
  CHECK_SAYS(result->err, "out of memory");
  CHECK_SAYS(result->err, "comm-run: rank 1 exited with status 1");
}

}  // namespace
}  // namespace comm::test
