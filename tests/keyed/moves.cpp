// Keys move when ranks come and go.
#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

constexpr int moved_keys = 24;

/// Sends each key numbered messages, until `*is_on` is false.
task<> send_numbers(rank_context here, const bool* is_on, number* sent) {
  for (number count = 1; *is_on; ++count) {
    for (int key = 0; key < moved_keys; ++key)
      mail(here.self, caf::tick_atom_v, number{here.members.rank()}, count).send(here.counters[key]);
    *sent += moved_keys;
    co_await sleep(300us);
  }
}

TEST_CASE("while ranks join and leave, no key has two actors, and each sender's mail comes whole and in order") {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    CAPTURE(seed);
    counter_job job{{.seed = seed}};
    bool is_on = true;
    number sent = 0;
    for (const int rank : {0, 2})
      job.on(rank, [&](const rank_context& here) { start(here.self, send_numbers, here, &is_on, &sent); });
    job.pass(2ms);
    const int joiner = job.simulated.add_rank();
    REQUIRE(job.simulated.run_until([&] { return job.seen->activations > moved_keys; }, 1s));
    job.leave(1);
    REQUIRE(job.simulated.run_until([&] { return job.simulated.outcome(1).code() != errc::timed_out; }, 1s));
    is_on = false;
    job.pass(1s);
    CHECK(job.key_on(joiner) != "");
    job.finish({0, 1, 2, joiner});
    CHECK(job.seen->numbered == sent);
    CHECK(job.seen->gaps + job.seen->reversals == 0);
    CHECK(job.seen->most_living_for_one_key == 1);
  }
}

TEST_CASE("a move waits for an open request, up to its move_timeout") {
  counter_job job{{.kind = {.name = "counter", .move_timeout = 2s}}};
  const std::string key = job.key_on(1);
  const auto in_time = job.start(0, counter_job::plain(key), caf::sub_atom_v, number{1000});
  std::shared_ptr<answer> too_late;
  SUBCASE("alone") {}
  SUBCASE("with one that takes too long") {
    too_late = job.start(0, counter_job::plain(key), caf::sub_atom_v, number{60'000});
  }
  job.pass(10ms);
  job.leave(1);
  job.pass(300ms);
  CHECK(job.value(2, key, caf::join_atom_v) == 1);
  CHECK(job.await(in_time).value == 1);
  if (too_late) CHECK(job.await(too_late).failure.code() == errc::outcome_unknown);
  job.pass(1s);
  CHECK(job.simulated.outcome(1).ok());
  CHECK(job.value(2, key, caf::get_atom_v) == (too_late ? 2 : 1));
  job.finish({0, 2});
}

TEST_CASE("actors that ask each other go on while their shards move") {
  counter_job job{{.ranks = 2}};
  std::vector<std::shared_ptr<answer>> answers;
  job.on(0, [](const rank_context& here) {
    for (int key = 0; key < moved_keys; ++key)
      mail(here.self, caf::link_atom_v, here.counters[(key + 1) % moved_keys])
          .request(here.counters[key], caf::infinite)
          .then([](number /*value*/) {});
  });
  job.pass(1s);
  job.leave(1);
  while (job.simulated.outcome(1).code() == errc::timed_out) {
    for (int key = 0; key < moved_keys; ++key)
      answers.push_back(job.start(0, counter_job::plain(std::to_string(key)), caf::forward_atom_v, number{1}));
    job.await(answers[answers.size() - moved_keys / 2]);
    REQUIRE(job.simulated.elapsed() < 30s);
  }
  for (const auto& each : answers) CHECK_MESSAGE(job.await(each).failure.ok(), each->failure);
  CHECK(job.value(0, "0", caf::get_atom_v) == std::ssize(answers) / moved_keys);
  job.finish({0, 1});
}

TEST_CASE("an owner that is cut off has stopped answering before its keys are given away") {
  auto options = counter_options{};
  options.hosts = 3;
  counter_job job{options};
  const std::string key = job.key_on(2);
  job.value(0, key, caf::add_atom_v, number{1});
  job.simulated.cut(2, 0);
  job.simulated.cut(2, 1);
  const auto beyond = job.start(2, counter_job::plain(key), caf::add_atom_v, number{100});
  CHECK(job.await(job.start(0, counter_job::once(key), caf::add_atom_v, number{1})).value == 2);
  const auto stale = job.start(2, counter_job::plain(key), caf::get_atom_v);
  job.finish({0, 1});
  CHECK_FALSE((beyond->value || stale->value));
  CHECK_FALSE(job.simulated.outcome(2).ok());
}

}  // namespace
}  // namespace comm::test
