// What the tests of tasks share.
#pragma once

#include <comm/simulation.hpp>

#include "tests/support/actors.hpp"

namespace comm::test {

using namespace std::chrono_literals;
using actor_self = caf::event_based_actor*;

/// Gives the failure of what it awaits, or success.
template <class Awaitable>
task<status> outcome_of(Awaitable awaited) {
  try {
    co_await awaited;
  } catch (const error& problem) {
    co_return problem.status();
  }
  co_return status{};
}

/// Gives the reason for the actor's end.
inline task<caf::error> end_of(actor_self self, caf::actor other) {
  std::optional<caf::error> reason;
  monitor(self, other, [&](const caf::error& why) { reason = why; });
  while (!reason) co_await sleep(100us);
  co_return *reason;
}

/// Runs `root` in a simulation, where every rank must end well.
template <class Root>
void simulated(Root root, int ranks = 1) {
  simulation job = simulate({.ranks = ranks}, root);
  REQUIRE(job.run(24h));
  for (int rank = 0; rank < ranks; ++rank) CHECK_MESSAGE(job.outcome(rank).ok(), job.outcome(rank));
}

}  // namespace comm::test
