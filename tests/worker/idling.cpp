// What a loop without work decides, at times that the test makes up.
#include <doctest/doctest.h>

#include "libcomm/reactor/idle_governor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;
using step = idle_governor::step;

constexpr time_point start{1h};

step step_at(idle_governor& governor, time_point now) {
  return governor.next(now - 30us, now);
}

TEST_CASE("an idle loop spins, yields and sleeps, and does not spin in a crowd") {
  idle_governor alone{idle_policy::adaptive, 1};
  CHECK(alone.next(start, start + 1us) == step::spin);
  CHECK(alone.next(start, start + 30us) == step::yield);
  CHECK(alone.next(start, start + 1ms) == step::sleep);
  CHECK(idle_governor{idle_policy::adaptive, 2}.next(start, start + 1us) == step::yield);
}

TEST_CASE("a loop whose yields lose whole time slices sleeps in their place, until the machine is quiet again") {
  idle_governor governor{idle_policy::adaptive, 2};
  CHECK_FALSE(governor.yielded(start - 100us, start));
  CHECK(step_at(governor, start) == step::yield);

  int slices_lost = 0;
  time_point now = start;
  for (; now < start + 10s; now += 100us) {
    if (step_at(governor, now) != step::yield) continue;
    CHECK(governor.yielded(now, now + 3ms));
    now += 3ms;
    ++slices_lost;
  }
  CHECK(slices_lost < 20);

  now += 2s;
  CHECK(step_at(governor, now) == step::yield);
  governor.yielded(now - 3ms, now);
  CHECK(step_at(governor, now + 1ms) == step::sleep);
  CHECK(step_at(governor, now + 4ms) == step::yield);
}

TEST_CASE("in a large crowd a long yield is only the other ranks' turns") {
  CHECK_FALSE(idle_governor{idle_policy::adaptive, 32}.yielded(start, start + 3ms));
}

}  // namespace
}  // namespace comm::detail
