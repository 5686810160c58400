// How keyed actors are put away, fail and start again.
#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

TEST_CASE("an idle actor is put away with its unsaved changes, but not while a request is open") {
  counter_job job{{.kind = {.name = "counter", .idle_time = 1s}}};
  job.value(0, "a", caf::put_atom_v, number{7});
  const auto slow = job.start(0, counter_job::plain("b"), caf::sub_atom_v, number{5000});
  job.pass(500ms);
  CHECK(job.seen->all_living() == 2);
  job.pass(2s);
  CHECK(job.seen->living == std::map<std::string, int>{{"a", 0}, {"b", 1}});
  CHECK(job.await(slow).value == 1);
  CHECK(job.value(1, "a", caf::get_atom_v) == 7);
  job.finish({0, 1, 2});
}

TEST_CASE("beyond most_living, the actors that have waited longest are put away") {
  counter_job job{{.ranks = 1, .kind = {.name = "counter", .most_living = 10}}};
  for (number key = 0; key < 100; ++key) {
    job.value(0, std::to_string(key), caf::put_atom_v, key);
    job.value(0, "hot", caf::get_atom_v);
  }
  job.pass(1s);
  CHECK(job.seen->all_living() == 10);
  CHECK(job.seen->activations == 101);
  for (number key = 0; key < 100; ++key) CHECK(job.value(0, std::to_string(key), caf::get_atom_v) == key);
  job.finish({0});
}

TEST_CASE("an actor that fails starts again from its last save, up to its rate") {
  counter_job job{{.kind = {.name = "counter", .restarts = 2, .restart_period = 10s}}};
  job.value(0, "a", caf::add_atom_v, number{3});
  for (int failures = 0; failures < 3; ++failures) {
    CHECK(job.value(1, "a", caf::get_atom_v) == 3);
    CHECK(contains(job.ask(1, "a", caf::close_atom_v).failure.message(), "told to fail"));
  }
  const answer refused = job.ask(2, "a", caf::get_atom_v);
  CHECK(refused.failure.code() == errc::aborted);
  CHECK(contains(refused.failure.message(), "has failed 3 times within 10"));
  CHECK(job.seen->activations == 3);
  job.pass(10s);
  CHECK(job.value(2, "a", caf::get_atom_v) == 3);
  job.finish({0, 1, 2});
}

TEST_CASE("a singleton runs without mail, and again after a failure, its rank's death and its rank's return") {
  counter_job job{{.kind = {.name = "counter", .idle_time = 1s, .restarts = 1}, .is_singleton = true}};
  job.pass(5s);
  CHECK(job.seen->activations == 1);
  CHECK(job.seen->all_living() == 1);
  const int owner = static_cast<int>(job.value(0, "", caf::join_atom_v));
  const int other = (owner + 1) % 3;
  job.value(other, "", caf::add_atom_v, number{4});
  for (int failures = 0; failures < 2; ++failures) {
    job.ask(other, "", caf::close_atom_v);
    job.pass(1s);
    CHECK(job.seen->activations == 2);
  }
  job.pass(10s);
  CHECK(job.seen->activations == 3);
  job.simulated.kill(owner);
  job.pass(1s);
  CHECK(job.seen->activations == 4);
  job.restart(owner);
  job.pass(5s);
  CHECK(job.seen->activations == 5);
  CHECK(job.value(other, "", caf::join_atom_v) == owner);
  CHECK(job.value(other, "", caf::get_atom_v) == 4);
  job.finish({0, 1, 2});
}

}  // namespace
}  // namespace comm::test
