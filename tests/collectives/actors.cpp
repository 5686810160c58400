// Collectives whose completions are messages.
#include "tests/support/actors.hpp"

namespace comm::test {

TEST_CASE("an actor gets a message for each collective and stays free meanwhile") {
  in_roots({.ranks = 3}, [](caf::event_based_actor* self, team world) -> caf::behavior {
    struct progress {
      std::array<int, 2> numbers;
      team reversed;
      std::uint64_t ended = 0;
    };
    const auto state = std::make_shared<progress>(progress{{world.rank(), world.rank()}});
    const auto reduce = [=] {
      world.allreduce(std::span{state->numbers}.first(1), sum).id(1).post(self);
      world.allreduce(std::span{state->numbers}.last(1), max).id(2).post(self);
    };
    // Rank 0 joins in only after rank 1 has answered its mail, from the midst of both calls.
    if (world.rank() == 0)
      comm::mail(self, caf::get_atom_v).send(world[1]);
    else
      reduce();
    return {[=](caf::get_atom) { comm::mail(self, caf::ok_atom_v).send(world[0]); }, [=](caf::ok_atom) { reduce(); },
            [=](failed& failure) { self->quit(failure.reason); },
            [=](done& end) {
              if ((state->ended += end.id) != 3) return;
              CHECK(state->numbers == std::array{3, 2});
              world.split(0, -world.rank(), state->reversed).then(self, [=](done&) {
                CHECK(state->reversed.rank() == 2 - world.rank());
                CHECK(state->reversed[0] == world[2]);
                self->quit();
              });
            }};
  });
}

TEST_CASE("a collective whose actor has ended leaves that actor's memory alone and fails on the others") {
  in_roots({.ranks = 2}, [](caf::event_based_actor* self, team world) -> caf::behavior {
    const auto number = std::make_shared<int>(world.rank() == 0 ? 7 : 0);
    if (world.rank() == 1) {
      const auto quitter = self->spawn([=](caf::event_based_actor* own) {
        world.allreduce(std::span{number.get(), 1}, sum).post(own);
        own->quit();
      });
      comm::monitor(self, quitter, [=](const caf::error&) { comm::mail(self, caf::ok_atom_v).send(world[0]); });
    }
    return {[=](caf::ok_atom) {
              world.allreduce(std::span{number.get(), 1}, sum).post(self);
            },
            [=](done&) { world.barrier().post(self); },
            [=](failed& failure) {
              CHECK(contains(failure.outcome.message(), "failed on rank 1: its actor has ended"));
              comm::mail(self, caf::close_atom_v).send(world[1]);
              self->quit();
            },
            [=](caf::close_atom) {
              CHECK(*number == 0);
              self->quit();
            }};
  });
}

}  // namespace comm::test
