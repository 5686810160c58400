// The end of a job waits for the mail that it has accepted, or says what it has discarded.
#include "tests/overload/kinds.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr int count = 150;

}  // namespace

TEST_CASE("the results of actors of every kind arrive, though the roots have ended and the deadline is long past") {
  for (const kind where : all_kinds) {
    const ranks_options options{.environment = {{"COMM_SHUTDOWN_TIMEOUT", "1s"},
                                                {"COMM_MAIL_BUDGET", "32K"},
                                                {"KIND", std::to_string(static_cast<int>(where))}}};
    in_processes(options, [] {
      CHECK(play([](const stage& on) {
              const auto collector = swap_with_next(on, spawn_counter(on, kind::loop, [](auto*, int) { ++taken; }));
              const auto work = [collector](caf::local_actor* self, int number) {
                std::this_thread::sleep_for(20ms);
                if (auto* blocking = dynamic_cast<caf::blocking_actor*>(self))
                  return mail(blocking, order::item_v, number, std::string{}).send(collector);
                mail(static_cast<caf::event_based_actor*>(self), order::item_v, number, std::string{}).send(collector);
              };
              const auto worker = swap_with_next(on, spawn_counter(on, kind{std::stoi(std::getenv("KIND"))}, work));
              if (on.ranks.rank() == 0) send_items(on.self, worker, count, 100);
            }) == 0);
      CHECK(taken == (own_rank() == 0 ? count : 0));
    });
    if (is_rank()) return;
  }
}

TEST_CASE("a detached actor that no other process knows works off its mail") {
  in_processes({.ranks = 1, .environment = {{"COMM_SHUTDOWN_TIMEOUT", "1s"}}}, [] {
    CHECK(play([](const stage& on) {
            const auto work = [](auto*, int) {
              std::this_thread::sleep_for(20ms);
              ++taken;
            };
            send_items(on.self, spawn_counter(on, kind::detached, work), count);
          }) == 0);
    CHECK(taken == count);
  });
}

TEST_CASE("mail that an actor has put aside while it awaits a response is handled") {
  in_processes({}, [] {
    CHECK(play([](const stage& on) {
            const auto patient = [](caf::event_based_actor* self) -> caf::behavior {
              mail(self, order::hold_v)
                  .request(caf::actor_cast<caf::actor>(self), 300ms)
                  .await([] {}, [](caf::error&) {});
              return {[](order::hold) {}, [](order::item, int, const std::string&) { ++taken; }};
            };
            send_items(on.self, swap_with_next(on, on.self->spawn(patient)), 10);
          }) == 0);
    CHECK(taken == 10);
  });
}

TEST_CASE("actors that never fall silent are told to exit, and the job fails") {
  const auto result = in_failing_job({"COMM_SHUTDOWN_TIMEOUT=1s"}, [](const stage& on) {
    if (on.ranks.rank() != 0) return;
    on.self->spawn([other = on.hire(1)](caf::event_based_actor* self) {
      mail(self, order::tally_v).send(other);
      return caf::behavior{[=](int) { mail(self, order::tally_v).send(other); }};
    });
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err, "actors are still at work 1s after their mail last got less");
  CHECK_SAYS(result->err, "messages wait here, and may be discarded");
}

TEST_CASE("a result that comes after the end was forced is counted, and fails the rank") {
  const auto result = in_failing_job({"COMM_SHUTDOWN_TIMEOUT=1s"}, [](const stage& on) {
    const auto collector = swap_with_next(on, spawn_counter(on, kind::loop));
    const auto work = [collector](caf::local_actor* base, int number) {
      auto* self = static_cast<caf::event_based_actor*>(base);
      // It fails when the job is told to stop.
      static_cast<void>(wait_for_name(team_of(self->system()), "never").result());
      mail(self, order::item_v, number, std::string{}).send(collector);
    };
    const auto worker = swap_with_next(on, spawn_counter(on, kind::detached, work));
    if (on.ranks.rank() == 0) send_items(on.self, worker, 1);
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err, "rank 1: 1 messages came after actors were told to exit");
}
