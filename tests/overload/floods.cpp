// Senders that do not ask for room are slowed, and lose nothing.
#include "tests/overload/kinds.hpp"

using namespace comm;
using namespace comm::test;

namespace {

void count_taken(caf::local_actor* /*self*/, int /*number*/) {
  ++taken;
}

}  // namespace

TEST_CASE("a loop that sends far past the limit delivers all, from and to actors of every kind") {
  on_every_rank({.environment = small_limits}, [](const stage& on) {
    constexpr int count = 4000;
    for (const kind receiver : all_kinds) {
      for (const kind sender : all_kinds) {
        taken = 0;
        const caf::actor own = spawn_counter(on, receiver, count_taken);
        const caf::actor other = swap_with_next(on, own);
        if (on.ranks.rank() == 0) {
          spawn_doer(on, sender, [=](auto* self) { send_items(self, other, count, 300); });
        } else {
          CHECK(eventually([] { return taken == count; }));
          CHECK(value_of(on.ask<int>(own, order::tally_v)) == count);
        }
        on.ranks.barrier().wait();
      }
    }
  });
}

TEST_CASE("ranks that flood each other, or in a ring, do not deadlock") {
  for (const int ranks : {2, 3}) {
    on_every_rank({.ranks = ranks, .environment = small_limits}, [](const stage& on) {
      constexpr int count = 1500;
      for (const kind where : {kind::loop, kind::pool, kind::detached}) {
        taken = 0;
        // It takes none of its own mail until it has sent all.
        const auto rival = [](caf::event_based_actor* self) -> caf::behavior {
          return {[=](order::flood, const caf::actor& to) { send_items(self, to, count, 1000); },
                  [](order::item, int number, const std::string&) { taken += number == taken ? 1 : 0; }};
        };
        const caf::actor own = where == kind::loop   ? on.self->spawn(rival)
                               : where == kind::pool ? spawn_on_pool(on.ranks, rival)
                                                     : on.self->spawn<caf::detached>(rival);
        mail(on.self, order::flood_v, swap_with_next(on, own)).send(own);
        CHECK(eventually([] { return taken == count; }));
        on.ranks.barrier().wait();
      }
      send_items(on.self, on.ranks[on.ranks.next()], count, 1000);
      for (int expected = 0; expected < count; ++expected)
        on.self->receive([&](order::item, int number, const std::string&) { CHECK(number == expected); });
    });
    if (is_rank()) return;
  }
}

TEST_CASE("a slow end holds back a whole chain of actors, whose middle does not overflow") {
  auto limits = small_limits;
  limits["COMM_MAIL_MEMORY"] = "1M";
  on_every_rank({.ranks = 3, .environment = limits}, [](const stage& on) {
    constexpr int count = 1000;
    const auto pass_on = [](caf::event_based_actor* self, const caf::actor& next) -> caf::behavior {
      return {[=](order::item, int number, std::string& text) {
        mail(self, order::item_v, number, std::move(text)).send(next);
      }};
    };
    const caf::actor last = swap_with_next(on, spawn_counter(on, kind::pool, [](caf::local_actor*, int) {
                                             std::this_thread::sleep_for(1ms);
                                             ++taken;
                                           }));
    const caf::actor middle = swap_with_next(on, on.self->spawn(pass_on, last));
    if (on.ranks.rank() == 0) send_items(on.self, middle, count, 8000);
    if (on.ranks.rank() == 2) CHECK(eventually([] { return taken == count; }));
  });
}

TEST_CASE("an actor is muted while its receiver is stuck, but answers requests, and its neighbours are served") {
  on_stage({.environment = small_limits}, [](const stage& on) {
    constexpr int count = 2000;
    const auto neighbour = on.hire(1);
    const auto stuck = value_of(on.ask<caf::actor>(neighbour, order::breed_v, order::gate_v));
    const auto producer = on.self->spawn([stuck](caf::event_based_actor* self) -> caf::behavior {
      return {[=](order::flood) {
                mail(self, order::item_v, taken.load(), std::string(4096, 'x')).send(stuck);
                if (++taken < count) mail(self, order::flood_v).send(caf::actor_cast<caf::actor>(self));
              },
              [](order::tally) { return taken.load(); }};
    });
    mail(on.self, order::flood_v).send(producer);
    REQUIRE(eventually([] { return taken * 4096 > 256 << 10; }));
    for (int round = 0; round < 200; ++round)
      CHECK(value_of(on.ask<int>(neighbour, order::add_v, round, 1)) == round + 1);
    CHECK(value_of(on.ask<int>(producer, order::tally_v)) * 4096 < (256 + 3 * 64) << 10);
    value_of(on.ask(neighbour, order::gate_v));
    CHECK(eventually([&] { return value_of(on.ask<int>(stuck, order::tally_v)) == count; }));
  });
}

TEST_CASE("a blocking actor gets the message that it waits for from behind a flood") {
  on_every_rank({.environment = {{"COMM_MAIL_BUDGET", "64K"}}}, [](const stage& on) {
    constexpr int count = 2000;
    if (on.ranks.rank() == 0) {
      send_items(on.self, on.ranks[1], count, 1000);
      return mail(on.self, std::string{"that was all"}).send(on.ranks[1]);
    }
    CHECK(on.next<std::string>() == "that was all");
    for (int expected = 0; expected < count; ++expected)
      on.self->receive([&](order::item, int number, const std::string&) { CHECK(number == expected); });
  });
}

TEST_CASE("a blocking request within a handler ends, and says why") {
  on_stage({}, [](const stage& on) {
    const auto ask_within_handler = [&](const std::function<caf::actor(caf::event_based_actor*)>& whom,
                                        duration limit) {
      const auto script = caf::actor_cast<caf::actor>(on.self);
      on.self->spawn([=](caf::event_based_actor* self) {
        const caf::scoped_actor blocking{self->system()};
        auto request = mail(blocking.ptr(), order::add_v, 1, 2).request(whom(self), limit);
        mail(self, failure_of(stage::result_of<int>(std::move(request)))).send(script);
      });
      return on.next<std::string>();
    };
    for (const int rank : {0, 1}) {
      auto servant = on.hire(rank);
      value_of(on.ask<int>(servant, order::tally_v));
      CHECK_SAYS(ask_within_handler([=](auto*) { return servant; }, 1h), "would_deadlock: a blocking request");
    }
    CHECK_SAYS(ask_within_handler([](auto* self) { return self->spawn(servant); }, 50ms), "timed_out");
    CHECK(ask_within_handler([&](auto*) { return spawn_on_pool(on.ranks, servant); }, 1h) == "ok");
  });
}
