// Saves, deaths, and the store.
#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

void add_to_keys(counter_job& job, int keys, number expected) {
  for (int key = 0; key < keys; ++key)
    REQUIRE(job.value(0, std::to_string(key), caf::add_atom_v, number{1}) == expected);
}

TEST_CASE("saves are copied again after each death, until one rank is left") {
  counter_job job{{.ranks = 5}};
  add_to_keys(job, 100, 1);
  for (int victim = 4; victim > 0; --victim) {
    job.simulated.kill(victim);
    job.pass(1s);
  }
  add_to_keys(job, 100, 2);
  job.finish({0});
}

TEST_CASE("an answer waits until the save before it is on a second rank, and so does saved()") {
  counter_job job{{.ranks = 2}};
  const std::string key = job.key_on(0);
  job.simulated.pause(1);
  const auto added = job.start(0, counter_job::plain(key), caf::add_atom_v, number{1});
  const auto read = job.start(0, counter_job::plain(key), caf::get_atom_v);
  const auto awaited = job.start(0, counter_job::plain(key), caf::flush_atom_v);
  job.pass(1s);
  CHECK_FALSE((added->has_come() || read->has_come() || awaited->has_come()));
  job.simulated.resume(1);
  CHECK(job.await(added).value == 1);
  CHECK(job.await(read).value == 1);
  CHECK(job.await(awaited).value == 2);
  job.finish({0, 1});
}

TEST_CASE("a death at any step leaves a request's outcome unknown, or with once has it take effect once") {
  std::set<number> unknown_outcomes;
  for (std::uint64_t step = 0; step < 12; ++step)
    for (const bool is_once : {false, true}) {
      CAPTURE(step);
      counter_job job{{.seed = step}};
      const std::string key = job.key_on(1);
      job.pass(1s);
      job.simulated.kill_after(1, job.simulated.steps(1) + step);
      const auto to = is_once ? counter_job::once(key) : counter_job::plain(key);
      const answer result = job.await(job.start(0, to, caf::add_atom_v, number{1}));
      job.simulated.kill(1);
      const number after = job.await(job.start(2, counter_job::once(key), caf::get_atom_v)).value.value_or(-1);
      if (is_once || result.value) {
        CHECK(result.value == 1);
        CHECK(after == 1);
      } else {
        CHECK(result.failure.code() == errc::outcome_unknown);
        CHECK(result.failure.rank() == 1);
        unknown_outcomes.insert(after);
      }
    }
  CHECK(unknown_outcomes == std::set<number>{0, 1});
}

TEST_CASE("a repeatable request whose handler waits after its save is still done once") {
  counter_job job;
  const std::string key = job.key_on(1);
  const auto slow = job.start(0, counter_job::once(key), caf::sub_atom_v, number{1000});
  job.pass(100ms);
  SUBCASE("as a whole") {
    job.simulated.kill(1);
    CHECK(job.await(slow).value == 1);
  }
  SUBCASE("or is unknown, if another answer has shown its save") {
    CHECK(job.value(2, key, caf::get_atom_v) == 1);
    job.simulated.kill(1);
    CHECK(job.await(slow).failure.code() == errc::outcome_unknown);
  }
  CHECK(job.value(0, key, caf::get_atom_v) == 1);
}

TEST_CASE("a key that has lost both ranks gives an error, unless it is on disk or may start anew") {
  const scratch_directory folder;
  for (const keyed_options& kind :
       {keyed_options{.name = "counter"}, keyed_options{.name = "counter", .starts_anew_if_lost = true},
        keyed_options{.name = "counter", .directory = folder.path()}}) {
    counter_job job{{.kind = kind}};
    add_to_keys(job, 30, 1);
    job.simulated.kill(1);
    job.simulated.kill(2);
    job.pass(1s);
    std::set<number> found;
    for (int key = 0; key < 30; ++key) {
      const answer result = job.ask(0, std::to_string(key), caf::get_atom_v);
      found.insert(result.value.value_or(-1));
      if (!result.value) CHECK(contains(result.failure.message(), "is lost, because both of its ranks died"));
    }
    CHECK(found == std::set<number>{1, !kind.directory.empty() ? 1 : kind.starts_anew_if_lost ? 0 : -1});
  }
}

TEST_CASE("a directory keeps saves, erasures and the changes at a job's end, for another number of ranks") {
  const scratch_directory folder;
  const keyed_options kind{.name = "counter", .directory = folder.path()};
  {
    counter_job job{{.ranks = 3, .kind = kind}};
    add_to_keys(job, 20, 1);
    job.value(0, "unsaved", caf::put_atom_v, number{9});
    job.value(0, "erased", caf::add_atom_v, number{9});
    job.value(0, "erased", caf::delete_atom_v);
    job.finish({0, 1, 2});
  }
  counter_job job{{.ranks = 2, .kind = kind}};
  add_to_keys(job, 20, 2);
  CHECK(job.value(1, "unsaved", caf::get_atom_v) == 9);
  CHECK(job.value(1, "erased", caf::get_atom_v) == 0);
  job.finish({0, 1});
}

caf::behavior run_text(caf::event_based_actor* /*self*/, const stored<std::string>& text) {
  return {[=](caf::get_atom) { return text.save(), static_cast<number>(text->size()); }};
}

TEST_CASE("another type's states and a damaged store give an error, and never a new state") {
  const scratch_directory folder;
  {
    counter_job job{{.ranks = 1}};
    job.on(0, [&](const rank_context& here) {
      keyed<std::string>(here.members, {.name = "text", .directory = folder.path()}, run_text);
    });
    const auto to = [](const rank_context& here) { return keyed_actors<>{here.members, "text"}["a"]; };
    CHECK(job.await(job.start(0, to, caf::get_atom_v)).value == 0);
    job.finish({0});
  }
  const auto failure = [&] {
    counter_job job{{.kind = {.name = "text", .directory = folder.path()}}};
    return job.ask(0, "a", caf::get_atom_v).failure;
  };
  CHECK(failure().code() == errc::mismatch);
  CHECK(contains(failure().message(), "holds states of another type"));
  folder.write("state.db", "no database");
  CHECK(failure().code() == errc::protocol_error);
}

TEST_CASE("a rank whose declaration differs from the first one is not ready, and says how") {
  const scratch_directory folder;
  counter_job job;
  std::map<int, status> outcomes;
  for (const int rank : {0, 1, 2}) {
    job.on(rank, [&, rank](const rank_context& here) {
      const keyed_options kind{.name = "other", .directory = rank == 2 ? folder.path() : ""};
      const auto all = rank == 1 ? keyed<std::string>(here.members, kind, run_text)
                                 : keyed<counter>(here.members, kind, run_counter, here.members, job.seen);
      all.ready().start([&, rank] { outcomes[rank]; }, [&, rank](const status& reason) { outcomes[rank] = reason; });
    });
    REQUIRE(job.simulated.run_until([&] { return outcomes.contains(rank); }));
  }
  CHECK(outcomes[0].ok());
  CHECK(contains(outcomes[1].message(), "its state differs between ranks"));
  CHECK(contains(outcomes[2].message(), "do not all have the same directory"));
}

}  // namespace
}  // namespace comm::test
