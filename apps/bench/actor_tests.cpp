// The root actor of the tests that run in actors. Rank 0 takes all ranks through each batch:
//   open(bytes, steps) -> ok -> tick -> (the exercise) -> flush
#include "bench/exercises.hpp"

namespace bench {
namespace {

struct progress {
  plan conduct;
  std::unique_ptr<exercise> test;
  std::uint64_t bytes = 0;
  int answers = 0;
};

template <class... Values>
void tell_all(caf::event_based_actor* self, const comm::team& team, const Values&... values) {
  // Send to rank 0 last, so that the other ranks have started when its clock starts.
  for (int rank = team.size() - 1; rank >= 0; --rank) comm::mail(self, values...).send(team[rank]);
}

caf::behavior root(caf::event_based_actor* self, comm::team team, const options& chosen) {
  if (chosen.test == "start") return {};
  // Rank 0 alone reports a wrong number of ranks.
  if (team.rank() != 0 && chosen.needs_two_ranks && team.size() != 2) return {};
  const auto state = std::make_shared<progress>(progress{{chosen, team.size()}});
  const auto announce = [=] {
    tell_all(self, team, caf::open_atom_v, state->conduct.next().bytes, state->conduct.next().steps);
  };
  const auto finished = [=, &conduct = state->conduct] {
    if (team.rank() == 0) conduct.stop();
    comm::mail(self, caf::flush_atom_v).send(team[0]);
  };
  const auto all_answered = [=] { return ++state->answers % team.size() == 0; };
  if (team.rank() == 0) announce();
  return {
      [=](std::int64_t number) { state->test->on_number(number); },
      [=](comm::received& message) { state->test->on_received(message); },
      [=](comm::sent&) { state->test->on_done(); },
      [=](comm::buffer& data) { state->test->on_buffer(data); },
      [=](comm::done&) { state->test->on_done(); },
      [=](comm::room&) { state->test->on_room(); },
      [=](comm::failed& failure) { self->quit(failure.reason); },
      [=](caf::open_atom, std::uint64_t bytes, std::uint64_t steps) {
        if (state->test) state->test->check();
        if (steps == 0 || std::exchange(state->bytes, bytes) != bytes) state->test.reset();
        if (steps == 0) return self->quit();
        const auto make = chosen.api == "actor"  ? make_mail_exercise
                          : chosen.api == "task" ? make_task_exercise
                                                 : make_tag_exercise;
        if (!state->test) state->test = make(chosen.test, {self, team, bytes, finished});
        state->test->prepare(steps);
        comm::mail(self, caf::ok_atom_v).send(team[0]);
      },
      [=](caf::ok_atom) {
        if (all_answered()) tell_all(self, team, caf::tick_atom_v);
      },
      [=](caf::tick_atom) {
        state->conduct.start();
        state->test->start();
      },
      [=](caf::flush_atom) {
        if (all_answered()) announce();
      },
  };
}

}  // namespace

int run_in_actors(const options& chosen) {
  return comm::run(comm::run_options{}, root, chosen);
}

}  // namespace bench
