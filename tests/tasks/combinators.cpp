// `all`, `any`, `as_expected`, `holding_mail` and `sleep`, in simulated time.
#include "tests/tasks/tasks.hpp"

namespace comm::test {
namespace {

task<int> after(duration time, int value) {
  co_await sleep(time);
  co_return value;
}

task<int> failing_after(duration time, errc code) {
  co_await sleep(time);
  throw error{code, "on purpose"};
}

task<> noting_cancel(bool& was_cancelled) {
  try {
    co_await sleep(1h);
  } catch (const error& problem) {
    was_cancelled = problem.code() == errc::cancelled;
    throw;
  }
}

caf::behavior slow_echo() {
  return {[](int delay) -> task<int> { co_return co_await after(std::chrono::seconds{delay}, delay); }};
}

duration since(actor_self self, caf::actor_clock::time_point start) {
  return self->clock().now() - start;
}

TEST_CASE("all runs its parts side by side, and gives their results in order") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    const auto start = self->clock().now();
    const auto [slow, nothing, fast] = co_await all(after(3s, 1), sleep(2s), after(1s, 2));
    CHECK((slow == 1 && fast == 2));
    CHECK((since(self, start) >= 3s && since(self, start) < 4s));

    std::vector<task<int>> many;
    for (int value = 0; value < 100'000; ++value) many.push_back(after(std::chrono::microseconds{value % 97}, value));
    const std::vector<int> values = co_await all(many);
    CHECK((values.size() == 100'000 && std::ranges::is_sorted(values)));
    const std::vector<int> none = co_await all(std::vector<task<int>>{});
    CHECK(none.empty());
  });
}

TEST_CASE("all throws its first failure once it has cancelled the rest") {
  simulated([](actor_self /*self*/, team world) -> task<> {
    bool was_cancelled = false;
    const status failure = co_await outcome_of(all(noting_cancel(was_cancelled), world.recv(0, 1),
                                                   failing_after(2s, errc::closed), failing_after(1s, errc::refused)));
    CHECK((failure.code() == errc::refused && was_cancelled));
    co_await world.send(0, 1, 5);
    const received still_there = co_await world.recv(0, 1);
    CHECK(still_there.size == sizeof(int));
  });
}

TEST_CASE("any has cancelled each kind of loser when it returns") {
  simulated([](actor_self self, team world) -> task<> {
    bool was_cancelled = false;
    const caf::actor echo = self->spawn(slow_echo);
    const auto first = co_await any(world.recv(0, 1), noting_cancel(was_cancelled), mail(self, 5).request(echo, 1h),
                                    after(1s, 7), as_expected(sleep(1h)), wait_for_name(world, "never"));
    const auto& [message, noted, answer, value, slept, named] = first;
    CHECK((first.index() == 3 && value == 7 && was_cancelled));
    CHECK((!message && !noted && !answer && !slept && !named));
    co_await sleep(10s);

    std::vector<task<int>> runners;
    for (const int seconds : {3, 1, 2}) runners.push_back(after(std::chrono::seconds{seconds}, seconds));
    const auto fastest = co_await any(runners);
    CHECK((fastest.index() == 1 && fastest[1] == 1 && !fastest[0] && !fastest[2]));
  });
}

TEST_CASE("any gives the message of a receive that it was too late to cancel") {
  simulated([](team world) -> task<> {
    co_await all(world.send(0, 1, 1), world.send(0, 2, 2), world.probe(0, 1), world.probe(0, 2));
    const auto [one, two] = co_await any(world.recv(0, 1), world.recv(0, 2));
    CHECK((one && two && two->data.view<int>()[0] == 2));
  });
}

TEST_CASE("any throws if the first fails or it has nothing, and stops a loser that ignores failures") {
  simulated([](team /*world*/) -> task<> {
    const auto stubborn = []() -> task<> {
      for (;;) co_await as_expected(sleep(1ms));
    };
    const status failure = co_await outcome_of(any(stubborn(), failing_after(1s, errc::refused)));
    CHECK(failure.code() == errc::refused);
    const status empty = co_await outcome_of(any(std::vector<task<int>>{}));
    CHECK(empty.code() == errc::invalid_argument);
  });
}

TEST_CASE("as_expected gives failures as values, and lets other exceptions pass") {
  simulated([](actor_self self, team world) -> task<> {
    const caf::actor echo = self->spawn(slow_echo);
    const auto [good, bad, late] = co_await all(as_expected(after(2s, 1)), as_expected(world.recv(0, 1).timeout(1s)),
                                                as_expected(mail(self, 9).request(echo, 1s)));
    CHECK(*good == 1);
    CHECK((to_status(bad.error()).code() == errc::timed_out && to_status(bad.error()).rank() == 0));
    CHECK((late.error() == caf::sec::request_timeout));
    const auto foreign = []() -> task<> { co_return throw std::range_error{"not libcomm's"}; };
    bool has_passed = false;
    try {
      co_await as_expected(foreign());
    } catch (const std::range_error&) {
      has_passed = true;
    }
    CHECK(has_passed);
  });
}

TEST_CASE("what has been awaited cannot be awaited again") {
  simulated([](actor_self self, team world) -> task<> {
    task<int> work = after(1s, 1);
    auto barrier = world.barrier();
    auto request = mail(self, 1).request(self->spawn(slow_echo), 1h);
    co_await all(work, barrier, request);
    const auto [a, b, c] = co_await all(as_expected(work), as_expected(barrier), as_expected(request));
    for (const caf::error& each : {a.error(), b.error(), c.error()}) CHECK((each == errc::invalid_argument));
  });
}

TEST_CASE("an answer waits for a task that awaits something else first") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    const caf::actor echo = self->spawn(slow_echo);
    auto quick = mail(self, 1).request(echo, 1h);
    auto urgent = mail(self, 2).urgent().request(echo, 1h);
    auto slow = mail(self, 9).request(echo, 1h);
    static_cast<void>(mail(self, 1000).request(echo, caf::infinite));
    co_await sleep(5s);
    const int nine = co_await slow;
    const int two = co_await urgent;
    const int one = co_await quick;
    CHECK((one == 1 && two == 2 && nine == 9));
    self->send_exit(echo, caf::exit_reason::user_shutdown);
  });
}

TEST_CASE("mail and other tasks go on while a task waits, unless it holds them back") {
  simulated([](actor_self self, team world) -> task<> {
    std::string seen;
    self->become([&](int) { seen += 'm'; });
    const caf::actor echo = self->spawn(slow_echo);
    const auto disturb = [&] {
      mail(self, 1).delay(1s).send(caf::actor_cast<caf::actor>(self));
      mail(self, 2).request(echo, 1h).then([&](int) { seen += 'r'; });
      start(self, [&]() -> task<> {
        co_await sleep(3s);
        seen += 't';
      });
    };
    const auto several_steps = [&]() -> task<> {
      co_await all(mail(self, 4).request(echo, 1h), sleep(2s), mail(self, 1).request(echo, 1h));
      co_await any(world.recv(0, 1), sleep(1s));
      co_await holding_mail(world.barrier());
      seen += '|';
    };
    disturb();
    co_await several_steps();
    CHECK(seen == "mrt|");
    seen.clear();
    disturb();
    co_await holding_mail(several_steps());
    co_await sleep(1s);
    CHECK(seen == "|mrt");
    const status refused = co_await outcome_of(holding_mail(any(mail(self, 1).request(echo, 1h), sleep(1s))));
    CHECK(refused.code() == errc::invalid_argument);
  });
}

TEST_CASE("a cancelled sleep keeps neither its actor nor the job") {
  simulation job = simulate({.ranks = 1}, [](team /*world*/) -> task<> { co_await any(sleep(1h), sleep(1s)); });
  REQUIRE(job.run());
  CHECK((job.elapsed() >= 1s && job.elapsed() < 1min));
}

TEST_CASE("a rank's death at any step leaves no task of the others waiting") {
  const auto solver = [](team world) -> task<> {
    for (long round = 0; round < 3; ++round) {
      long theirs = 0;
      co_await all(world.recv(world.prev(), 1, theirs), world.send(world.next(), 1, round));
      const long total = co_await world.allreduce(theirs + 1, sum);
      CHECK(total == 3 * (round + 1));
    }
  };
  simulation whole = simulate({.ranks = 3}, solver);
  REQUIRE(whole.run());
  int failures = 0;
  for (std::uint64_t step = 0; step < whole.steps(1); ++step) {
    simulation job = simulate({.ranks = 3, .config = {.log = log_level::off}}, solver);
    job.kill_after(1, step);
    CHECK(job.run());
    failures += !job.outcome(0).ok();
  }
  CHECK(failures > 0);
}

}  // namespace
}  // namespace comm::test
