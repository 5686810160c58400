// Tasks as handlers and as actors' functions, and their ends.
#include "tests/tasks/tasks.hpp"

namespace comm::test {
namespace {

using service = caf::typed_actor<handles<std::string(std::string)>, handles<int(int)>, handles<void(double)>>;

service::behavior_type make_service() {
  return {
      [](const std::string& text) -> task<std::string> {
        co_await sleep(1s);
        co_return text + text;
      },
      [](int number) -> task<caf::expected<int>> {
        co_await sleep(1s);
        if (number < 0) co_return caf::make_error(caf::sec::invalid_argument);
        co_return number + 1;
      },
      [](double) -> task<> { co_return; },
  };
}

TEST_CASE("a typed actor's task answers with its co_return, and an error in that leaves the actor alive") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    const service typed = self->spawn(make_service);
    const std::string long_text(100, 'x');
    const std::string doubled = co_await mail(self, long_text).request(typed, 1h);
    CHECK(doubled == long_text + long_text);
    caf::error reason;
    try {
      co_await mail(self, -1).request(typed, 1h);
    } catch (const reply_error& problem) {
      reason = problem.reason();
    }
    CHECK((reason == caf::sec::invalid_argument));
    const auto [number, nothing] = co_await all(mail(self, 1).request(typed, 1h), mail(self, 0.5).request(typed, 1h));
    static_assert(std::is_same_v<decltype(number), const int>);
    CHECK(number == 2);
  });
}

TEST_CASE("an untyped answer converts to its types, and to no others") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    const caf::actor plain = self->spawn([](actor_self own) -> caf::behavior {
      return {[own](int a, int b) -> task<std::tuple<int, bool>> {
                co_return std::tuple{a + b, own->current_sender() != nullptr};
              },
              [](int a) { return a; }};
    });
    const reply answer = co_await mail(self, 1, 2).request(plain, 1h);
    CHECK((answer.as<int, bool>() == std::tuple{3, true}));
    const auto as_text = [&]() -> task<std::string> { co_return co_await mail(self, 1).request(plain, 1h); };
    const status wrong = co_await outcome_of(as_text());
    CHECK(wrong.code() == errc::mismatch);
  });
}

TEST_CASE("a handler's captures and arguments outlive its behavior and its mail, and its state is shared") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    auto captured = std::make_shared<int>(10);
    const std::weak_ptr<int> watched = captured;
    const caf::actor changing = self->spawn(
        [](actor_self own, std::shared_ptr<int> base) -> caf::behavior {
          return {[base, calls = 0](const std::string& text) mutable -> task<int> {
                    const int turn = ++calls;
                    co_await sleep(1s);
                    co_return *base + turn + static_cast<int>(text.find('!'));
                  },
                  [own](int) { own->become([](double) {}); }};
        },
        std::move(captured));
    const std::string text = std::string(100, '.') + '!';
    auto first = mail(self, text).request(changing, 1h);
    auto second = mail(self, text).request(changing, 1h);
    mail(self, 0).send(changing);
    const auto [a, b] = co_await all(first, second);
    CHECK((a.as<int>() == 111 && b.as<int>() == 112));
    CHECK(watched.expired());
  });
}

TEST_CASE("an exception that nobody catches ends the actor with its text, and answers the request") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    std::vector<std::string> logged;
    set_log_sink([&](const log_record& line) { logged.emplace_back(line.text); });
    const caf::actor thrower = self->spawn([]() -> caf::behavior {
      return {[](int seconds) -> task<> {
        co_await sleep(std::chrono::seconds{seconds});
        throw std::runtime_error{"no luck"};
      }};
    });
    const auto [waiting, failing, reason] =
        co_await all(outcome_of(mail(self, 9).request(thrower, caf::infinite)),
                     outcome_of(mail(self, 1).request(thrower, caf::infinite)), end_of(self, thrower));
    set_log_sink({});
    CHECK(failing.message() == "no luck");
    CHECK(to_status(reason).message() == "no luck");
    CHECK(contains(waiting.message(), "request_receiver_down"));
    CHECK((logged.size() == 1 && contains(logged[0], "no luck")));
  });
}

TEST_CASE("a root that throws fails its rank, with one line") {
  std::vector<std::string> logged;
  set_log_sink(
      [&](const log_record& line) { logged.push_back(std::string{line.source} + '/' + std::string{line.text}); });
  simulation job = simulate({.ranks = 1}, [](team /*world*/) -> task<> {
    co_await sleep(1s);
    throw std::runtime_error{"no luck"};
  });
  CHECK(job.run());
  set_log_sink({});
  CHECK(job.outcome(0).message() == "the root actor failed: no luck");
  CHECK((logged == std::vector<std::string>{"rank 0/the root actor failed: no luck"}));
}

struct noting_state {
  ~noting_state() { *order += "state"; }
  std::string* order = nullptr;
};

TEST_CASE("a task that quits its actor is destroyed at its next await, before the actor's state") {
  simulated([](actor_self self, team world) -> task<> {
    std::string order;
    const auto body = [&](caf::stateful_actor<noting_state>* own) -> task<> {
      state_of(own).order = &order;
      const std::shared_ptr<void> local{nullptr, [&](void*) { order += "local "; }};
      int never = 0;
      const auto quitter = [&]() -> task<> {
        co_await sleep(1s);
        own->quit();
        order += "quit ";
        co_await sleep(0s);
        order += "resumed ";
      };
      co_await all(world.recv(0, 1, never), quitter());
      order += "returned ";
    };
    const caf::error reason = co_await end_of(self, self->spawn(body));
    CHECK(!reason);
    CHECK(order == "quit local state");
  });
}

TEST_CASE("a task that a handler starts keeps its function, and an actor without a behavior lives as long") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    std::string result;
    const caf::actor starter = self->spawn([&](actor_self own) {
      const auto work = [&result, head = std::string(50, 'a')](const std::string& tail) -> task<> {
        co_await sleep(1s);
        result = head + tail;
      };
      start(own, work, std::string(50, 'b'));
    });
    co_await end_of(self, starter);
    CHECK(result == std::string(50, 'a') + std::string(50, 'b'));
  });
}

TEST_CASE("mail for a task without a behavior waits until it has one") {
  simulated(
      [](actor_self self, team world) -> task<> {
        if (world.rank() == 0) {
          const int answer = co_await mail(self, 20).request(world[1], caf::infinite);
          CHECK(answer == 21);
          co_return stop(world);
        }
        co_await sleep(1min);
        self->become([](int number) { return number + 1; });
        co_await wait_for_stop(world);
        co_await wait_for_stop(world);
      },
      2);
}

TEST_CASE("so do urgent mail and the news of a stop") {
  simulated([](actor_self self, team world) -> task<> {
    stop(world);
    co_await wait_for_stop(world);
    co_await world.quiesce();
    mail(self, 1).urgent().send(world[0]);
    co_await sleep(1s);
    int heard = 0;
    self->become([&](int) { ++heard; }, [&](stop_requested) { ++heard; });
    co_await sleep(1s);
    CHECK(heard == 2);
  });
}

TEST_CASE("a variable of a killed task may make requests as it is destroyed") {
  simulated([](actor_self self, team /*world*/) -> task<> {
    int heard = 0;
    self->become([&](int) { ++heard; });
    const caf::actor root = caf::actor_cast<caf::actor>(self);
    const auto body = [root](actor_self own) -> task<> {
      const auto take_leave = [&](void*) {
        for (int count = 0; count < 100; ++count) mail(own, count).request(root, caf::infinite).then([] {});
      };
      const std::shared_ptr<void> guard{nullptr, take_leave};
      co_await sleep(1h);
    };
    const caf::actor doomed = self->spawn(body);
    co_await sleep(1s);
    self->send_exit(doomed, caf::exit_reason::kill);
    co_await end_of(self, doomed);
    CHECK(heard == 100);
  });
}

TEST_CASE("the end of a job waits for handlers that are tasks, and counts those that never end") {
  const auto root = [](actor_self self, team world, int last_delay, int* handled) {
    const caf::actor slow = self->spawn([=]() -> caf::behavior {
      return {[=](int seconds) -> task<> {
        co_await sleep(std::chrono::seconds{seconds});
        ++*handled;
      }};
    });
    for (int seconds = 1; seconds < 100; ++seconds) mail(self, seconds + world.rank()).send(slow);
    mail(self, last_delay).send(slow);
  };
  int handled = 0;
  simulation patient = simulate({}, root, 100, &handled);
  CHECK((patient.run() && patient.outcome(0).ok() && patient.outcome(1).ok() && handled == 200));

  simulation stuck = simulate({.ranks = 1, .config = {.log = log_level::off}}, root, 1'000'000, &handled);
  CHECK(stuck.run());
  CHECK_MESSAGE(contains(stuck.outcome(0).message(), "1 messages wait here"), stuck.outcome(0));
}

TEST_CASE("a monitor that is cancelled never calls back, and keeps nobody alive") {
  simulated(
      [](actor_self self, team world) -> task<> {
        int calls = 0;
        const auto count = [&](const caf::error&) { ++calls; };
        const caf::actor brief = self->spawn([]() -> task<> { co_await sleep(1s); });
        const monitor_ticket early = monitor(self, brief, count, cancellable);
        const monitor_ticket kept = monitor(self, brief, count, cancellable);
        static_assert(std::is_void_v<decltype(monitor(self, brief, count))>);
        static_assert(std::is_void_v<decltype(monitor(self, peer{}, count))>);
        early.cancel();
        // Its news is in the mailbox already.
        monitor(self, caf::actor{}, count, cancellable).cancel();
        co_await sleep(2s);
        kept.cancel();
        CHECK(calls == 1);

        const caf::actor lasting = self->spawn([]() -> caf::behavior { return {[](int) {}}; });
        const caf::actor watcher = self->spawn([&](actor_self own) {
          const monitor_ticket of_actor = monitor(own, lasting, count, cancellable);
          monitor(own, peer{world, world.next()}, count, cancellable).cancel();
          of_actor.cancel();
        });
        co_await end_of(self, watcher);
        CHECK(calls == 1);
      },
      2);
}

}  // namespace
}  // namespace comm::test
