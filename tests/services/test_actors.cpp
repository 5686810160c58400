#include "tests/services/test_actors.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <future>
#include <thread>

namespace comm::test {
namespace {

/// Counts the numbered items that come in order. It takes `pause` for each, and waits for `opened` before the first.
caf::behavior consumer(caf::event_based_actor* /*self*/, duration pause, const std::shared_future<void>& opened) {
  const auto count = std::make_shared<int>(0);
  return {
      [=](order::item, int number, const std::string&) {
        if (opened.valid()) opened.wait();
        std::this_thread::sleep_for(pause);
        if (number == *count) ++*count;
      },
      [=](order::tally) { return *count; },
  };
}

void flood(caf::event_based_actor* self, const caf::actor& target, int count) {
  for (int number = 0; number < count; ++number) mail(self, order::item_v, number, std::string(4096, 'x')).send(target);
}

template <class Watched>
void report_end(caf::event_based_actor* self, const Watched& watched, const caf::actor& to) {
  // CAF collects an actor that nobody holds, even one that monitors.
  monitor(self, watched, [=, alive = caf::actor_cast<caf::actor>(self)](const caf::error& reason) {
    mail(self, describe(reason)).send(to);
  });
}

struct servant_state {
  std::vector<caf::response_promise> held;
  std::promise<void> gate;
  int items = 0;
};

}  // namespace

calculator::behavior_type calculate(int bias) {
  return {[=](order::add, int a, int b) { return a + b + bias; }, [](order::negate, int a) { return -a; }};
}

caf::behavior servant(caf::event_based_actor* self) {
  const auto state = std::make_shared<servant_state>();
  const team ranks = team_of(self->system());
  const auto fail = [](caf::response_promise promise) {
    return [promise](const caf::error& reason) mutable { promise.deliver(reason); };
  };
  const auto name_actor = [=](const std::string& name, const caf::actor& named) {
    auto promise = self->make_response_promise();
    publish(ranks, name, named)
        .then(
            self, [=]() mutable { promise.deliver(true); }, fail(promise));
    return promise;
  };
  return {
      [](order::add, int a, int b) { return a + b; },
      [](order::refuse) -> caf::result<int> {
        return to_error({errc::refused, "not today"});
      },
      [=](order::hold) { return state->held.emplace_back(self->make_response_promise()); },
      [=](order::let_go, int value) {
        for (auto& each : std::exchange(state->held, {})) each.deliver(value);
      },
      [=](order::pass_on, const caf::actor& next) { return mail(self, order::hold_v).delegate(next); },
      [=](order::pass_on, const caf::actor& next, int a, int b) {
        return mail(self, order::add_v, a, b).delegate(next);
      },
      [=](order::use, const caf::actor& other, int a, int b) {
        auto promise = self->make_response_promise();
        mail(self, order::add_v, a, b)
            .request(other, patience)
            .then([=](int sum) mutable { promise.deliver(sum); }, fail(promise));
        return promise;
      },
      [=](order::quit) { self->quit(); },
      [=](order::quit, const std::string& why) {
        self->quit(to_error({errc::refused, why}));
      },
      [=](order::link, const caf::actor& other) { self->link_to(other); },
      [=](order::unlink, const caf::actor& other) { self->unlink_from(other); },
      [=](order::watch, const caf::actor& other, const caf::actor& to) { report_end(self, other, to); },
      [](order::pid) { return ::getpid(); },
      [](order::heap) { return static_cast<std::int64_t>(::mallinfo2().uordblks); },
      [](order::peak) {
        rusage usage{};
        ::getrusage(RUSAGE_SELF, &usage);
        return std::int64_t{usage.ru_maxrss} * 1024;
      },
      [=](order::breed) { return self->spawn(servant); },
      [=](order::breed, duration pause) { return spawn_on_pool(ranks, consumer, pause, std::shared_future<void>{}); },
      [=](order::breed, order::gate) {
        return spawn_on_pool(ranks, consumer, duration{}, state->gate.get_future().share());
      },
      [=](order::gate) { state->gate.set_value(); },
      [](order::compute, duration time) { std::this_thread::sleep_for(time); },
      [=](order::publish, const std::string& name) { return name_actor(name, caf::actor_cast<caf::actor>(self)); },
      [=](order::publish, const std::string& name, const caf::actor& other) { return name_actor(name, other); },
      [=](order::stop) { stop(ranks); },
      [=](order::abort, const std::string& why) { comm::abort(ranks, why); },
      [=](order::item, int number, const std::string&) { state->items += number == state->items ? 1 : 0; },
      [=](order::tally) { return state->items; },
      [=](order::flood, const caf::actor& target, int count) {
        flood(self, target, count);
        return count;
      },
      // Floods the rival, then handles nothing until the rival's second has flooded it and replied.
      [=](order::duel, const caf::actor& rival, const caf::actor& second, int count) {
        auto promise = self->make_response_promise();
        flood(self, rival, count);
        mail(self, order::flood_v, caf::actor_cast<caf::actor>(self), count)
            .request(second, patience)
            .await([=](int sent) mutable { promise.deliver(sent); }, fail(promise));
        return promise;
      },
  };
}

caf::actor stage::hire(const peer& where) const {
  return value_of(spawn_on(where, "servant").timeout(patience).result());
}

void stage::watch(const caf::actor& actor) const {
  value_of(ask(self->spawn(servant), order::watch_v, actor, caf::actor_cast<caf::actor>(self)));
}

void stage::watch(const peer& other) const {
  self->spawn([other, to = caf::actor_cast<caf::actor>(self)](caf::event_based_actor* watcher) {
    report_end(watcher, other, to);
  });
}

void stage::dismiss(const caf::actor& actor) const {
  watch(actor);
  mail(self, order::quit_v, std::string{"dismissed"}).send(actor);
  CHECK(next<std::string>() == "refused: dismissed");
}

void stage::signal(const caf::actor& resident, int number) const {
  if (const int pid = value_of(ask<int>(resident, order::pid_v)); pid > 0) ::kill(pid, number);
}

std::string describe(const caf::error& reason) {
  const status outcome = to_status(reason);
  return outcome.ok() ? "ok" : std::string{name_of(outcome.code())} + ": " + outcome.message();
}

int play(const script& body) {
  caf::actor_system_config config;
  config.add_actor_type("servant", servant);
  config.add_actor_type("calculator", calculate);
  return comm::run<caf::id_block::test_actors>({.caf = &config}, [&](caf::blocking_actor* self, team ranks) {
    body({self, ranks});
  });
}

std::optional<outcome> on_stage(const ranks_options& options, const script& body, int lead) {
  return in_processes(options, [&] {
    CHECK(play([&](const stage& on) {
            if (on.ranks.rank() == lead) body(on);
          }) == 0);
  });
}

std::optional<outcome> in_failing_job(const command& settings, const script& body) {
  if (is_rank()) std::exit(play(body));
  const std::string test = std::filesystem::read_symlink("/proc/self/exe");
  std::string name = doctest::getContextOptions()->currentTest->m_name;
  std::ranges::replace(name, ',', '?');
  const std::string launcher = COMM_BIN_DIR "/comm-run";
  const outcome result = test::run(command{launcher, "-n", "3", "--keep-going", "env"} + settings +
                                       command{test, "--minimal", "--test-case=" + name},
                                   {.environment = {{"LIBCOMM_TEST_RANK", "1"}}});
  INFO(result);
  check_no_fault(result);
  return result;
}

}  // namespace comm::test
