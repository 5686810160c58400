// CAF's model between ranks, with deaths and overload, on every link.
#include <csignal>
#include <thread>

#include "tests/field/usage.hpp"
#include "tests/services/test_actors.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr std::int64_t megabyte = 1'000'000;

/// For measuring by hand: LIBCOMM_TEST_MEGABYTES=10000.
std::int64_t bytes_to_stream() {
  const char* wish = std::getenv("LIBCOMM_TEST_MEGABYTES");
  return (wish != nullptr ? std::stoll(wish) : 200) * megabyte;
}

void show_measurements(const outcome& job) {
  for (const auto& line : lines_of(job.out))
    if (!line.starts_with('[')) MESSAGE(line);
}

void check_requests(const stage& on) {
  const auto typed = value_of(spawn_on<calculator>(on.ranks, 1, "calculator", 100).result());
  CHECK(value_of(on.ask<int>(typed, order::add_v, 1, 2)) == 103);
  CHECK(value_of(on.ask<int>(typed, order::negate_v, 7)) == -7);

  const auto one = on.hire(1);
  CHECK(failure_of(on.ask<int>(one, order::refuse_v)) == "refused: not today");
  const auto late = stage::result_of<int>(mail(on.self, order::hold_v).request(one, 20ms));
  CHECK((!late && late.error() == caf::sec::request_timeout));

  auto promised = mail(on.self, order::hold_v).request(one, patience);
  value_of(on.ask(one, order::let_go_v, 42));
  CHECK(value_of(stage::result_of<int>(std::move(promised))) == 42);
}

void check_third_ranks(const stage& on) {
  const auto one = on.hire(1);
  const auto two = on.hire(2);
  CHECK(value_of(on.ask<int>(one, order::use_v, two, 3, 4)) == 7);
  CHECK(value_of(on.ask<int>(one, order::pass_on_v, two, 5, 6)) == 11);
  CHECK(value_of(on.ask<int>(one, order::pass_on_v, on.hire(0), 1, 1)) == 2);
}

void check_delays(const stage& on) {
  const auto one = on.hire(1);
  auto promised = mail(on.self, order::hold_v).request(one, patience);
  const auto start = std::chrono::steady_clock::now();
  mail(on.self, order::let_go_v, 1).delay(50ms).send(one);
  CHECK(value_of(stage::result_of<int>(std::move(promised))) == 1);
  CHECK(std::chrono::steady_clock::now() - start >= 50ms);
}

}  // namespace

TEST_CASE("typed actors, timeouts, errors, promises, delegation and delays work between ranks") {
  on_stage({.ranks = 3}, [](const stage& on) {
    check_requests(on);
    check_third_ranks(on);
    check_delays(on);
  });
}

TEST_CASE("monitors and links fire in both directions, and a request to a dead actor fails") {
  on_stage({.ranks = 3}, [](const stage& on) {
    const auto script = caf::actor_cast<caf::actor>(on.self);
    for (const auto& [first, second] : {std::pair{0, 1}, {1, 0}, {1, 2}}) {
      for (const bool linker_ends : {true, false}) {
        const auto linker = on.hire(first);
        const auto linked = on.hire(second);
        value_of(on.ask(linker, order::link_v, linked));
        value_of(on.ask(on.hire(first), order::watch_v, linked, script));
        value_of(on.ask(on.hire(second), order::watch_v, linker, script));
        mail(on.self, order::quit_v, std::string{"enough"}).send(linker_ends ? linker : linked);
        CHECK(on.next<std::string>() == "refused: enough");
        CHECK(on.next<std::string>() == "refused: enough");
        const auto bounced = on.ask<int>(linked, order::add_v, 1, 1);
        CHECK((!bounced && bounced.error() != caf::sec::request_timeout));
      }
    }
    const auto one = on.hire(1);
    const auto two = on.hire(2);
    value_of(on.ask(one, order::link_v, two));
    value_of(on.ask(one, order::unlink_v, two));
    CHECK(value_of(on.ask<int>(one, order::use_v, two, 1, 1)) == 2);
    on.dismiss(one);
    CHECK(value_of(on.ask<int>(two, order::add_v, 1, 1)) == 2);
  });
}

TEST_CASE("CAF's own monitor gives a down message for an actor of another rank") {
  on_stage({}, [](const stage& on) {
    const auto one = on.hire(1);
    on.self->monitor(one);
    mail(on.self, order::quit_v, std::string{"enough"}).send(one);
    const auto down = on.next<caf::down_msg>();
    CHECK((down.source == one.address()));
    CHECK(describe(down.reason) == "refused: enough");
  });
}

TEST_CASE("actors that have ended leave no memory behind") {
  on_stage({}, [](const stage& on) {
    const std::array parents{on.hire(0), on.hire(1)};
    const auto live_and_end = [&](int generations) {
      for (int generation = 0; generation < generations; ++generation) {
        for (int i = 0; i < 50; ++i) mail(on.self, order::breed_v).send(parents[1]);
        std::array<caf::actor, 50> children;
        for (auto& child : children) {
          child = on.next<caf::actor>();
          mail(on.self, order::watch_v, child, caf::actor_cast<caf::actor>(on.self)).send(parents[0]);
          mail(on.self, order::use_v, parents[0], 1, 1).send(child);
        }
        for (int i = 0; i < 50; ++i) CHECK(on.next<int>() == 2);
        for (const auto& child : children) mail(on.self, order::quit_v, std::string{"old"}).send(child);
        for (int i = 0; i < 50; ++i) CHECK(on.next<std::string>() == "refused: old");
      }
      return std::array{value_of(on.ask<std::int64_t>(parents[0], order::heap_v)),
                        value_of(on.ask<std::int64_t>(parents[1], order::heap_v))};
    };
    const auto before = live_and_end(20);
    live_and_end(200);
    // An actor or a proxy takes more than 500 bytes. The threads' free lists may meanwhile fill up by some 100 kB.
    if (!can_measure_use()) return;
    for (const int rank : {0, 1})
      CHECK(eventually([&] {
        // Handles are released lazily, and each question leaves its timer.
        std::this_thread::sleep_for(std::chrono::milliseconds{250});
        return live_and_end(0)[rank] - before[rank] < 10'000 * 100;
      }));
  });
}

TEST_CASE("a killed rank fires monitors and links, fails requests and transfers by name, and the others carry on") {
  const auto result = on_stage({.ranks = 4, .keep_going = true, .survivors = 3}, [](const stage& on) {
    const auto victim = on.hire(2);
    const auto bystander = on.hire(1);
    const auto linked = on.hire(3);
    value_of(on.ask(linked, order::link_v, victim));
    on.watch(victim);
    on.watch(linked);
    on.watch(peer{on.ranks, 2});
    subscribe<rank_down>(on.ranks, on.self);
    auto direct = mail(on.self, order::hold_v).request(victim, patience);
    auto delegated = mail(on.self, order::pass_on_v, victim).request(bystander, patience);
    CHECK(value_of(on.ask<int>(bystander, order::use_v, victim, 1, 1)) == 2);
    auto receive = on.ranks.recv(2, 0).start();
    auto transfer = on.ranks.send(2, 0, buffer{8 << 20}).start();

    const int pid = value_of(on.ask<int>(victim, order::pid_v));
    const auto start = std::chrono::steady_clock::now();
    if (pid > 0) ::kill(pid, SIGKILL);
    const auto down = on.next<rank_down>();
    std::cout << "from the kill to rank_down: " << (std::chrono::steady_clock::now() - start) / 1us << " us\n";

    CHECK(down.rank == 2);
    CHECK_SAYS(describe(down.reason), "peer_lost: rank 2");
    for (int watcher = 0; watcher < 3; ++watcher) CHECK_SAYS(on.next<std::string>(), "peer_lost: rank 2");
    CHECK_SAYS(failure_of(stage::result_of<int>(std::move(direct))), "peer_lost: rank 2");
    CHECK_SAYS(failure_of(stage::result_of<int>(std::move(delegated))), "peer_lost: rank 2");
    CHECK_SAYS(receive.result().outcome.message(), "rank 2");
    CHECK_SAYS(transfer.result().outcome.message(), "rank 2");
    CHECK_SAYS(failure_of(on.ask<int>(victim, order::add_v, 1, 1)), "peer_lost: rank 2");
    CHECK_SAYS(failure_of(spawn_on(on.ranks, 2, "servant").result()), "peer_lost: rank 2");
    CHECK(value_of(on.ask<int>(bystander, order::use_v, on.hire(3), 2, 2)) == 4);
  });
  if (!result) return;
  CHECK_SAYS(result->err, "comm-run: rank 2 was killed");
  show_measurements(*result);
}

TEST_CASE("a rank that is stopped, computes in one handler or takes a very long message stays alive") {
  on_stage({.environment = {{"COMM_SILENCE_TIMEOUT", "2s"}}}, [](const stage& on) {
    subscribe<rank_down>(on.ranks, on.self);
    const auto one = on.hire(1);
    const int pid = value_of(on.ask<int>(one, order::pid_v));
    on.signal(one, SIGSTOP);
    mail(on.self, order::item_v, 0, std::string(64 << 20, 'x')).send(one);
    std::this_thread::sleep_for(2200ms);
    if (pid > 0) ::kill(pid, SIGCONT);
    value_of(on.ask(one, order::compute_v, duration{2200ms}));
    CHECK(value_of(on.ask<int>(one, order::tally_v)) == 1);
    on.self->receive([](const rank_down& down) { FAIL_CHECK(describe(down.reason)); }, caf::after(0s) >> [] {});
  });
}

TEST_CASE("a producer that waits for room keeps both ranks small") {
  const auto result = on_stage({}, [](const stage& on) {
    const std::array residents{on.hire(0), on.hire(1)};
    const auto peak = [&](int rank) { return value_of(on.ask<std::int64_t>(residents[rank], order::peak_v)); };
    const auto slow = value_of(on.ask<caf::actor>(residents[1], order::breed_v, duration{200us}));
    const std::array before{peak(0), peak(1)};
    const std::string payload(64 << 10, 'x');
    const auto count = static_cast<int>(bytes_to_stream() / std::ssize(payload) + 1);
    for (int number = 0; number < count;) {
      ask_for_room(on.self, slow);
      const std::size_t allowed = on.next<room>().bytes;
      if (allowed == 0) break;
      for (std::size_t used = 0; used < allowed && number < count; used += payload.size())
        mail(on.self, order::item_v, number++, payload).send(slow);
    }
    CHECK(value_of(on.ask<int>(slow, order::tally_v)) == count);
    std::cout << "peak resident MB of producer and consumer: " << peak(0) / megabyte << ", " << peak(1) / megabyte
              << '\n';
    if (!can_measure_use()) return;
    for (const int rank : {0, 1}) CHECK(peak(rank) - before[rank] < 60 * megabyte);
  });
  if (result) show_measurements(*result);
}

TEST_CASE("a flood of 64 KiB messages at an actor that is stuck stays within the budget on both sides") {
  on_stage({.environment = {{"COMM_MAIL_BUDGET", "1M"}, {"COMM_BACKLOG_LIMIT", "8M"}}}, [](const stage& on) {
    const std::array residents{on.hire(0), on.hire(1)};
    const auto peak = [&](int rank) { return value_of(on.ask<std::int64_t>(residents[rank], order::peak_v)); };
    const auto slow = value_of(on.ask<caf::actor>(residents[1], order::breed_v, order::gate_v));
    const std::array before{peak(0), peak(1)};
    const std::string payload(64 << 10, 'x');
    constexpr int count = 3000;
    std::atomic<int> sent{0};
    const auto sender = on.self->spawn([&](caf::blocking_actor* self) {
      for (; sent < count; ++sent) mail(self, order::item_v, sent.load(), payload).send(slow);
    });
    while (sent * payload.size() < 8 << 20) value_of(on.ask<int>(residents[1], order::tally_v));
    for (int round = 0; round < 200; ++round) value_of(on.ask<int>(residents[1], order::tally_v));
    CHECK(sent * payload.size() < 13 << 20);
    value_of(on.ask(residents[1], order::gate_v));
    on.self->wait_for(sender);
    CHECK(value_of(on.ask<int>(slow, order::tally_v)) == count);
    if (!can_measure_use()) return;
    const std::int64_t libfabric_pools = uses("ofi") ? 50 * megabyte : 0;
    CHECK(peak(0) - before[0] < 24 * megabyte + libfabric_pools);
    CHECK(peak(1) - before[1] < 12 * megabyte + libfabric_pools);
  });
}

TEST_CASE("producers that wait for room all get their turns, however many share the backlog") {
  on_stage({.environment = {{"COMM_MAIL_BUDGET", "64K"}, {"COMM_BACKLOG_LIMIT", "128K"}}}, [](const stage& on) {
    constexpr int producers = 50;
    const auto slow = value_of(on.ask<caf::actor>(on.hire(1), order::breed_v, duration{20us}));
    const auto produce = [slow, script = caf::actor_cast<caf::actor>(on.self)](caf::event_based_actor* self) {
      on_error(self, [=](caf::error& reason) { mail(self, describe(reason)).send(script); });
      ask_for_room(self, slow);
      return caf::behavior{[=, left = 40](const room& granted) mutable {
        if (left == 0) return mail(self, std::string{"all sent"}).send(script);
        for (std::size_t used = 0; used < granted.bytes && left > 0; used += 4096 + 256, --left)
          mail(self, order::item_v, 0, std::string(4096, 'x')).send(slow);
        ask_for_room(self, slow);
      }};
    };
    for (int count = 0; count < producers; ++count) on.self->spawn(produce);
    for (int count = 0; count < producers; ++count) CHECK(on.next<std::string>() == "all sent");
  });
}

TEST_CASE("urgent mail overtakes a backlog") {
  on_stage({.environment = {{"COMM_MAIL_BUDGET", "64K"}}}, [](const stage& on) {
    const auto neighbour = on.hire(1);
    const auto stuck = value_of(on.ask<caf::actor>(neighbour, order::breed_v, order::gate_v));
    for (int number = 0; number < 100; ++number)
      mail(on.self, order::item_v, number, std::string(4096, 'x')).send(stuck);
    auto urgent = mail(on.self, order::tally_v).urgent().request(stuck, patience);
    value_of(on.ask(neighbour, order::gate_v));
    CHECK(value_of(stage::result_of<int>(std::move(urgent))) <= 16);
    CHECK(value_of(on.ask<int>(stuck, order::tally_v)) == 100);
  });
}

TEST_CASE("ranks that flood each other while they await each other's replies do not deadlock") {
  on_stage({.environment = {{"COMM_MAIL_BUDGET", "32K"}}}, [](const stage& on) {
    const std::array rivals{on.hire(0), on.hire(1)};
    auto here = mail(on.self, order::duel_v, rivals[1], on.hire(1), 500).request(rivals[0], patience);
    auto there = mail(on.self, order::duel_v, rivals[0], on.hire(0), 500).request(rivals[1], patience);
    CHECK(value_of(stage::result_of<int>(std::move(here))) == 500);
    CHECK(value_of(stage::result_of<int>(std::move(there))) == 500);
    for (const auto& each : rivals) CHECK(value_of(on.ask<int>(each, order::tally_v)) == 500);
  });
}
