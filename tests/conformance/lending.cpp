// Memory that is freed while an operation borrows it: an actor's state, a handler's variables, a dropped request's.
#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using self_ptr = caf::event_based_actor*;

constexpr std::size_t large = 3 * mib;

/// Overwrites its bytes before it frees them, so that a late read shows.
struct cells {
  cells() = default;
  cells(const cells&) = delete;
  cells& operator=(const cells&) = delete;
  ~cells() { std::ranges::fill(bytes, std::byte{}); }

  data bytes = pattern(large, 1);
};

enum class place { loop, pool, own_thread };
constexpr std::array places{place::loop, place::pool, place::own_thread};

template <class Function>
caf::actor spawn_at(place where, caf::blocking_actor* parent, const team& world, Function function) {
  if (where == place::pool) return spawn_on_pool(world, function);
  return where == place::loop ? parent->spawn(function) : parent->spawn<caf::detached>(function);
}

enum class ending { exit_message, quit, exception, continuation };
constexpr std::array endings{ending::exit_message, ending::quit, ending::exception, ending::continuation};

/// Sends its state and what its behavior has captured, and ends before anybody receives them.
caf::behavior send_and_end(caf::stateful_actor<cells>* self, const team& world, ending how) {
  const auto captured = std::make_shared<cells>();
  self->set_exception_handler([](std::exception_ptr&) { return caf::make_error(caf::exit_reason::user_shutdown); });
  mail(self, caf::ok_atom_v).send(self);
  return {[=](caf::ok_atom) {
    world.send(1, 0, state_of(self).bytes).post(self);
    world.send(1, 0, captured->bytes).then(self, [](sent&) {});
    if (how == ending::exit_message) caf::anon_send_exit(self, caf::exit_reason::kill);
    if (how == ending::quit) self->quit();
    if (how == ending::exception) throw std::runtime_error{"no luck"};
    if (how == ending::continuation) world.send(1, 1).then(self, [=](sent&) { self->quit(); });
  }};
}

TEST_CASE("a send that borrows an actor's state arrives whole, wherever the actor runs and however it ends") {
  in_roots({}, [](caf::blocking_actor* self, team world) {
    for (const place where : places)
      for (const ending how : endings) {
        INFO("place ", static_cast<int>(where), ", ending ", static_cast<int>(how));
        if (world.rank() == 0)
          self->wait_for(spawn_at(where, self, world,
                                  [=](caf::stateful_actor<cells>* own) { return send_and_end(own, world, how); }));
        world.barrier().timeout(60s).wait();
        for (int left = world.rank() == 1 ? 2 : 0; left > 0; --left)
          CHECK(same(world.recv(0, 0).timeout(60s).wait().data.view(), pattern(large, 1)));
      }
  });
}

TEST_CASE("a send arrives whole if its actor throws at its start, has no behavior, or is a blocking one") {
  in_roots({}, [](caf::blocking_actor* self, team world) {
    if (world.rank() == 0) {
      self->wait_for(self->spawn([=](caf::stateful_actor<cells>* own) {
        own->set_exception_handler([](std::exception_ptr&) { return caf::make_error(caf::exit_reason::unknown); });
        world.send(1, 0, state_of(own).bytes).post(own);
        throw std::runtime_error{"no luck"};
      }));
      self->wait_for(self->spawn([=](caf::stateful_actor<cells>* own) -> caf::behavior {
        mail(own, caf::ok_atom_v).send(own);
        return {[=](caf::ok_atom) {
          world.send(1, 0, state_of(own).bytes).post(own);
          own->unbecome();
        }};
      }));
      self->wait_for(self->spawn([=](caf::blocking_actor* own) {
        const cells local;
        world.send(1, 0, local.bytes).post(own);
      }));
      const auto waiter =
          self->spawn([=](caf::stateful_actor<cells>* own) { world.send(1, 0, state_of(own).bytes).post(own); });
      world.barrier().timeout(60s).wait();
      return self->wait_for(waiter);
    }
    world.barrier().timeout(60s).wait();
    for (int left = 4; left > 0; --left)
      CHECK(same(world.recv(0, 0).timeout(60s).wait().data.view(), pattern(large, 1)));
  });
}

TEST_CASE("an actor's end also recalls what it has started with a request or a callback") {
  in_roots({}, [](caf::blocking_actor* self, team world) {
    if (world.rank() == 0) {
      std::atomic<errc> received_as{};
      self->wait_for(self->spawn([&](caf::stateful_actor<cells>* own) {
        data& bytes = state_of(own).bytes;
        world.send(1, 0, bytes).start();
        world.send(1, 0, bytes).start([](completion&) {});
        world.recv(1, 0, bytes).start([&](completion& end) { received_as = end.outcome.code(); });
      }));
      CHECK(eventually([&] { return received_as == errc::cancelled; }));
    }
    world.barrier().timeout(60s).wait();
    for (int left = world.rank() == 1 ? 2 : 0; left > 0; --left)
      CHECK(same(world.recv(0, 0).timeout(60s).wait().data.view(), pattern(large, 1)));
  });
}

TEST_CASE("an actor's end withdraws the regions of its own memory, and no others") {
  in_roots({}, [](caf::blocking_actor* self, team world) {
    static data lasting = pattern(1000, 2);
    for (const place where : {place::loop, place::pool}) {
      if (world.rank() == 0)
        self->wait_for(spawn_at(where, self, world, [=](caf::stateful_actor<cells>* own) {
          const std::array regions{world.expose(state_of(own).bytes, permission::writable), world.expose(lasting)};
          world.send(1, 0, regions).post(own);
          own->quit();
        }));
      world.barrier().timeout(60s).wait();
      if (world.rank() == 0) continue;
      std::array<region, 2> regions;
      world.recv(0, 0, regions).timeout(60s).wait();
      check_failure(outcome_of(world.get(regions[0], 0, buffer{large})), errc::withdrawn);
      check_failure(outcome_of(world.put(regions[0], 0, buffer{8})), errc::withdrawn);
      CHECK(same(world.get(regions[1], 0, buffer{lasting.size()}).wait().data.view(), lasting));
    }
    world.barrier().timeout(60s).wait();
  });
}

void lend_locals(self_ptr self, const team& world, const team& doomed) {
  const auto refused = [](failed& end) { check_failure(end.outcome, errc::invalid_argument, {"local variable"}); };
  const auto never = [](auto&) { FAIL_CHECK("it ran on a variable that was gone"); };
  double number = 1;
  std::vector<int> numbers(10);
  team made;
  world.recv(world.prev(), 0, number).then(self, never, refused);
  world.recv(world.prev(), 0, numbers).then(self, never, refused);
  world.recv(world.prev(), 0, scatter_list{std::as_writable_bytes(std::span{&number, 1})}).then(self, never, refused);
  check_failure(thrown_by([&] { std::ignore = world.expose(numbers); }), errc::invalid_argument, {"local variable"});
  // The other rank does not make the mistake, but must not be left waiting.
  if (world.rank() == 0) {
    doomed.allreduce(number, sum).then(self, never, refused);
    doomed.dup(made).then(self, never, refused);
  } else {
    doomed.barrier().then(self, never, refused);
  }

  const cells local;
  world.send(world.next(), 1, local.bytes).then(self, [](sent&) {});
  // A container that has been moved from no longer holds the memory.
  data kept(large);
  auto arrival = world.recv(world.prev(), 1, kept);
  std::move(arrival).then(self, [kept = std::move(kept)](received&) { CHECK(same(kept, pattern(large, 1))); });
}

TEST_CASE("a handler's local variable is copied by a send, and refused by all that would write it") {
  in_roots({}, [](caf::blocking_actor* self, team world) {
    for (const place where : {place::loop, place::pool}) {
      team doomed;
      world.dup(doomed).wait();
      self->wait_for(spawn_at(where, self, world, [=](self_ptr own) { lend_locals(own, world, doomed); }));
    }
  });
}

TEST_CASE("a callback may use the variables of the code that turns the loop, but not its own") {
  in_pair([](const side& s) {
    int outer = 0;
    std::vector<errc> ends;
    const auto note = [&](completion& end) { ends.push_back(end.outcome.code()); };
    s.peers.send(s.other, 1, 7).start([&](completion&) {
      int inner = 0;
      s.peers.recv(s.other, 1, inner).start(note);
      s.peers.recv(s.other, 1, outer).start(note);
    });
    sleep_until(s.own, [&] { return ends.size() == 2; });
    CHECK(ends == std::vector{errc::invalid_argument, errc::ok});
    CHECK(outer == 7);
  });
}

TEST_CASE("a dropped request gives its memory back") {
  in_pair([](const side& s) {
    s.step("a send goes on with a copy", [&] {
      {
        const cells local;
        const request out = s.peers.send(s.other, 1, local.bytes).start();
        s.exchange();
      }
      s.meet();
      CHECK(same(s.peers.recv(s.other, 1).wait().data.view(), pattern(large, 1)));
    });
    s.step("a receive that has matched stops", [&] {
      request out = s.peers.send(s.other, 2, buffer::adopt(pattern(large, 2))).start();
      s.peers.probe(s.other, 2).wait();
      data place(large);
      s.peers.recv(s.other, 2, place).start();
      const data left = place;
      s.exchange();
      out.cancel();
      out.result();
      s.meet();
      CHECK(same(place, left));
    });
  });
}

TEST_CASE("an exception that passes a collective's request stops that") {
  in_job({}, [](team world) {
    if (world.rank() == 0) {
      check_failure(thrown_by([&] {
                      cells local;
                      const request call = world.broadcast(local.bytes, 0).start();
                      throw error{errc::aborted, "no luck"};
                    }),
                    errc::aborted);
      return static_cast<void>(world.send(1, 0).wait());
    }
    world.recv(0, 0).wait();
    data place(large);
    check_failure(outcome_of(world.broadcast(place, 0)), errc::cancelled, {"its request was dropped"});
  });
}

}  // namespace
}  // namespace comm::test
