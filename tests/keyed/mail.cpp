// Handles, and the mail that goes through them.
#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

TEST_CASE("a key has one actor, which its first mail makes and every rank reaches") {
  for (const int ranks : {1, 2, 5})
    for (const bool direct : {true, false}) {
      counter_options options{.ranks = ranks};
      options.config.direct = direct;
      counter_job job{options};
      job.pass(1s);
      CHECK(job.seen->activations == 0);
      std::set<number> owners;
      for (int key = 0; key < 30; ++key) {
        for (int rank = 0; rank < ranks; ++rank)
          CHECK(job.value(rank, std::to_string(key), caf::add_atom_v, number{2}) == 2 * (rank + 1));
        owners.insert(job.value(0, std::to_string(key), caf::join_atom_v));
      }
      CHECK(std::ssize(owners) == ranks);
      CHECK(job.seen->activations == 30);
      job.finish({0, ranks - 1});
    }
}

TEST_CASE("a key's handle travels in mail and in a state, and outlives its actor's rank") {
  counter_job job{{.ranks = 4}};
  const std::string first = job.key_on(1);
  const std::string second = job.key_on(2);
  caf::actor partner;
  job.on(0, [&](const rank_context& here) { partner = here.counters.once(second); });
  job.pass(1ms);
  CHECK(key_of(partner) == second);
  job.value(0, first, caf::link_atom_v, std::exchange(partner, nullptr));
  CHECK(job.value(0, first, caf::forward_atom_v, number{5}) == 5);
  for (const int victim : {1, 2}) {
    job.simulated.kill(victim);
    job.pass(1s);
  }
  CHECK(job.value(3, first, caf::forward_atom_v, number{5}) == 10);
  job.finish({0, 3});
}

TEST_CASE("a state that holds an ordinary handle is refused, and says why") {
  counter_job job;
  caf::actor root;
  job.on(0, [&](const rank_context& here) { root = caf::actor_cast<caf::actor>(here.self); });
  job.pass(1ms);
  CHECK(key_of(root) == std::nullopt);
  const answer refused = job.ask(0, job.key_on(1), caf::link_atom_v, std::exchange(root, nullptr));
  CHECK(contains(refused.failure.message(), "can hold the handles of keys, but no others"));
}

TEST_CASE("keyed mail and its answers carry large values and ordinary handles") {
  for (const bool direct : {true, false}) {
    counter_options options;
    options.config.direct = direct;
    counter_job job{options};
    const auto mirror = [](caf::event_based_actor* /*self*/, const stored<>& /*state*/) {
      return caf::behavior{
          [](const std::string& text, const caf::actor& some) { return caf::make_message(text, some); }};
    };
    for (int rank = 0; rank < 3; ++rank)
      job.on(rank, [=](const rank_context& here) { keyed(here.members, {.name = "mirror"}, mirror); });
    int answers = 0;
    job.on(0, [&](const rank_context& here) {
      for (int key = 0; key < 12; ++key) {
        const std::string text(std::size_t{1} << 2 * key, static_cast<char>('a' + key));
        const caf::actor root = here.members[key % 3];
        mail(here.self, text, root)
            .request(keyed_actors<>{here.members, "mirror"}[key], caf::infinite)
            .then([&answers, text, root](const std::string& same, const caf::actor& some) {
              answers += same == text && some == root ? 1 : 0;
            });
      }
    });
    CHECK(job.simulated.run_until([&] { return answers == 12; }));
    job.finish({0, 1, 2});
  }
}

TEST_CASE("of many open requests each gets its own answer, also one that later ones have passed") {
  counter_job job{{.ranks = 2}};
  const std::string key = job.key_on(1);
  const auto slow = job.start(0, counter_job::plain(key), caf::sub_atom_v, number{100});
  std::vector<std::shared_ptr<answer>> quick;
  while (quick.size() < 1000) quick.push_back(job.start(0, counter_job::plain(key), caf::add_atom_v, number{1}));
  CHECK(job.await(slow).value == 1);
  for (number place = 0; place < std::ssize(quick); ++place) CHECK(job.await(quick[place]).value == place + 2);
  job.finish({0, 1});
}

TEST_CASE("bad names and keys throw, and a kind that nobody declares fails its mail in time") {
  counter_job job;
  job.on(0, [&](const rank_context& here) {
    CHECK_THROWS_AS(keyed<counter>(here.members, {}, run_counter, here.members, job.seen), error);
    CHECK_THROWS_AS(keyed<counter>(here.members, {.name = "counter"}, run_counter, here.members, job.seen), error);
    CHECK_THROWS_AS(here.counters[std::string(4097, 'k')], error);
  });
  CHECK(job.value(0, std::string(4096, '\0'), caf::add_atom_v, number{1}) == 1);
  const auto to_unknown = [](const rank_context& here) { return keyed_actors<>{here.members, "unknown"}[7]; };
  const answer missed = job.await(job.start(0, to_unknown, caf::get_atom_v));
  CHECK(missed.failure.code() == errc::not_found);
  CHECK(contains(missed.failure.message(), "call comm::keyed on every rank"));
  job.finish({0, 1, 2});
}

TEST_CASE("a keyed actor can delegate, answer nothing, and send to its request's sender") {
  counter_job job;
  const auto helper = [](caf::event_based_actor* self, const stored<>& /*state*/, const keyed_actors<>& counters) {
    return caf::behavior{
        [=](caf::add_atom, number amount) { return mail(self, caf::add_atom_v, amount).delegate(counters["sum"]); },
        [=](caf::ping_atom) {
          mail(self, caf::pong_atom_v).send(caf::actor_cast<caf::actor>(self->current_sender()));
        }};
  };
  for (int rank = 0; rank < 3; ++rank)
    job.on(rank, [=](const rank_context& here) { keyed(here.members, {.name = "helper"}, helper, here.counters); });
  int answers = 0;
  for (int key = 0; key < 10; ++key) {
    const auto to = [key](const rank_context& here) { return keyed_actors<>{here.members, "helper"}[key]; };
    CHECK(job.await(job.start(0, to, caf::add_atom_v, number{1})).value == key + 1);
    job.on(0, [&, to](const rank_context& here) {
      here.self->spawn([&answers, target = to(here)](caf::event_based_actor* self) {
        mail(self, caf::ping_atom_v).request(target, caf::infinite).then([&answers] { ++answers; });
        return caf::behavior{[&answers](caf::pong_atom) { ++answers; }};
      });
    });
  }
  CHECK(job.simulated.run_until([&] { return answers == 20; }));
  job.finish({0, 1, 2});
}

TEST_CASE("the end of a job and quiesce wait for keyed mail, also for what was sent before the shards existed") {
  const auto seen = std::make_shared<observations>();
  const auto root = [seen](caf::event_based_actor* self, team members, bool waits) -> task<> {
    const auto counters = keyed<counter>(members, {.name = "counter"}, run_counter, members, seen);
    for (number count = 1; count <= 50; ++count)
      for (int key = 0; key < 10; ++key)
        mail(self, caf::tick_atom_v, number{members.rank()}, count).send(counters[key]);
    if (!waits) co_return;
    co_await members.quiesce();
    CHECK(seen->numbered == 1500);
  };
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    *seen = {};
    auto job = simulate({.ranks = 3, .seed = seed}, root, seed % 2 == 0);
    REQUIRE(job.run());
    CHECK(seen->numbered == 1500);
    CHECK(seen->gaps + seen->reversals == 0);
    for (int rank = 0; rank < 3; ++rank) CHECK_MESSAGE(job.outcome(rank).ok(), job.outcome(rank));
  }
}

}  // namespace
}  // namespace comm::test
