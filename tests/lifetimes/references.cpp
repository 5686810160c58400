// An actor lives while some process holds its handle, and its exit reason stays as long.
#include <csignal>
#include <thread>

#include "tests/conformance/pair.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using self_ptr = caf::event_based_actor*;
using blocking_ptr = caf::blocking_actor*;

/// Several times what a dropped handle takes to be released.
constexpr auto many_sweeps = 400ms;

std::atomic<int> living{0};

/// Answers a number with itself, and quits with an error for a text.
caf::behavior session(self_ptr self) {
  self->attach_functor([] { --living; });
  return {[](int number) { return number; },
          [self](const std::string& text) {
            self->quit(to_error({errc::refused, text}));
          }};
}

caf::actor spawn_session(blocking_ptr self) {
  ++living;
  return self->spawn(session);
}

bool all_have_ended() {
  return eventually([] { return living == 0; });
}

caf::actor receive_handle(blocking_ptr self) {
  caf::actor handle;
  self->receive([&](caf::actor& sent) { handle = std::move(sent); });
  return handle;
}

bool answers(blocking_ptr self, const caf::actor& other) {
  bool answered = false;
  comm::mail(self, 1).request(other, 30s).receive([&](int) { answered = true; }, [](const caf::error&) {});
  return answered;
}

caf::error await_down(blocking_ptr self) {
  caf::error reason;
  self->receive([&](const caf::down_msg& down) { reason = down.reason; });
  return reason;
}

TEST_CASE("actors that have only sent mail to another rank end when nobody holds them") {
  in_roots({}, [](blocking_ptr self, team world) {
    constexpr int count = 10'000;
    for (int i = 0; i < count && world.rank() == 0; ++i) {
      ++living;
      self->spawn([=](self_ptr sender) {
        comm::mail(sender, i).send(world[1]);
        return session(sender);
      });
    }
    for (int i = 0; i < count && world.rank() == 1; ++i) self->receive([](int) {});
    CHECK(all_have_ended());
    world.barrier().wait();
  });
}

TEST_CASE("a handle that is passed on and dropped at once keeps its actor, until its last holder drops it") {
  in_roots({.ranks = 4}, [](blocking_ptr self, team world) {
    constexpr int count = 300;
    std::vector<caf::actor> held;
    for (int i = 0; i < count; ++i) {
      caf::actor handle = world.rank() == 0 ? spawn_session(self) : receive_handle(self);
      if (world.rank() == 3)
        held.push_back(std::move(handle));
      else
        comm::mail(self, std::move(handle)).send(world[world.next()]);
    }
    std::this_thread::sleep_for(many_sweeps);
    if (world.rank() == 0) CHECK(living == count);
    CHECK(std::ranges::all_of(held, [&](const caf::actor& each) { return answers(self, each); }));
    world.barrier().wait();
    held.clear();
    CHECK(all_have_ended());
    world.barrier().wait();
  });
}

TEST_CASE("whoever passes a handle on holds it while the third rank is stopped") {
  in_roots({.ranks = 3}, [](blocking_ptr self, team world) {
    int sleeper = ::getpid();
    world.broadcast(sleeper, 2).wait();
    world.barrier().wait();
    if (world.rank() == 2) {
      std::raise(SIGSTOP);
      CHECK(answers(self, receive_handle(self)));
    } else if (world.rank() == 1) {
      REQUIRE(eventually([&] { return process_state(sleeper) == 'T'; }));
      comm::mail(self, receive_handle(self)).send(world[2]);
      std::this_thread::sleep_for(many_sweeps);
      ::kill(sleeper, SIGCONT);
    } else {
      comm::mail(self, spawn_session(self)).send(world[1]);
    }
    CHECK(all_have_ended());
    world.barrier().wait();
  });
}

TEST_CASE("the handle of an actor that has ended keeps its exit reason, on a third rank and when it returns") {
  in_roots({.ranks = 3}, [](blocking_ptr self, team world) {
    constexpr int count = 3000;
    for (int i = 0; i < count && world.rank() == 0; ++i) {
      const caf::actor handle = spawn_session(self);
      comm::mail(self, std::to_string(i)).send(handle);
      comm::mail(self, handle).send(world[1]);
    }
    std::vector<caf::actor> handles;
    while (std::ssize(handles) < count) handles.push_back(receive_handle(self));
    if (world.rank() == 1) std::this_thread::sleep_for(many_sweeps);
    int right = 0;
    for (int i = 0; i < count; ++i) {
      REQUIRE(handles[i]);
      if (world.rank() == 1) break;
      const caf::scoped_actor observer{self->system()};
      observer->monitor(handles[i]);
      right += to_status(await_down(observer.ptr())).message() == std::to_string(i) ? 1 : 0;
    }
    if (world.rank() != 1) CHECK(right == count);
    for (int i = 0; i < count && world.rank() != 0; ++i)
      comm::mail(self, std::move(handles[i])).send(world[world.next()]);
  });
}

TEST_CASE("a monitor outlasts the handle that it was made with, and does not keep its actor alive") {
  in_roots({}, [](blocking_ptr self, team world) {
    if (world.rank() == 0) {
      const caf::actor held = spawn_session(self);
      comm::mail(self, held).send(world[1]);
      comm::mail(self, spawn_session(self)).send(world[1]);
      world.barrier().wait();
      std::this_thread::sleep_for(many_sweeps);
      comm::mail(self, std::string{"done"}).send(held);
    } else {
      self->monitor(receive_handle(self));
      self->monitor(receive_handle(self));
      CHECK(await_down(self) == caf::exit_reason::unreachable);
      world.barrier().wait();
      check_failure(to_status(await_down(self)), errc::refused, {"done"});
    }
  });
}

TEST_CASE("the address of a living remote actor can be made a handle again, which holds the actor") {
  in_roots({}, [](blocking_ptr self, team world) {
    caf::actor handle = world.rank() == 0 ? spawn_session(self) : receive_handle(self);
    if (world.rank() == 0) comm::mail(self, handle).send(world[1]);
    if (world.rank() == 1) {
      const caf::actor_addr address = std::exchange(handle, nullptr).address();
      std::this_thread::sleep_for(many_sweeps);
      handle = caf::actor_cast<caf::actor>(address);
      REQUIRE(handle);
      CHECK(answers(self, handle));
      CHECK(answers(self, handle));
    }
    world.barrier().wait();
    if (world.rank() == 0) handle = nullptr;
    world.barrier().wait();
    if (world.rank() == 1) CHECK(answers(self, std::exchange(handle, nullptr)));
    CHECK(all_have_ended());
    world.barrier().wait();
  });
}

TEST_CASE("a handle holds its actor though large mail is on its way in the other direction") {
  in_roots({.environment = {{"COMM_BULK", "copy"}}}, [](blocking_ptr self, team world) {
    if (world.rank() == 1) {
      comm::mail(self, 0).send(world[0]);
      comm::mail(self, buffer{256 * mib}).send(world[0]);
      const caf::actor held = receive_handle(self);
      world.barrier().wait();
      CHECK(answers(self, held));
    } else {
      self->receive([](int) {});
      comm::mail(self, spawn_session(self)).send(world[1]);
      self->receive([](const buffer&) {});
      world.barrier().wait();
    }
    world.barrier().wait();
  });
}

TEST_CASE("a link fires once when its actor ends for want of a handle") {
  in_roots({}, [](blocking_ptr self, team world) {
    if (world.rank() == 0) {
      self->spawn([=](self_ptr linked) -> caf::behavior {
        linked->link_to(world[1]);
        return {[](int) {}};
      });
      world.barrier().wait();
      comm::mail(self, 1).send(world[1]);
      return;
    }
    self->receive([](const caf::exit_msg& exit) { CHECK(exit.reason == caf::exit_reason::unreachable); });
    world.barrier().wait();
    self->receive([](int) {}, [](const caf::exit_msg&) { FAIL("a second exit"); });
  });
}

TEST_CASE("a rank that dies releases all that it held") {
  in_roots({.keep_going = true, .survivors = 1}, [](blocking_ptr self, team world) {
    if (world.rank() == 1) {
      const caf::actor held = receive_handle(self);
      CHECK(answers(self, held));
      die();
    }
    comm::mail(self, spawn_session(self)).send(world[1]);
    CHECK(all_have_ended());
  });
}

TEST_CASE("a claim whose actor has ended serves another for a while, and is then dropped") {
  in_roots({.environment = {{"COMM_STALL_TIMEOUT", "300ms"}}}, [](blocking_ptr self, team world) {
    if (world.rank() == 0) {
      world.send(1, 0, buffer{mib}).wait();
      check_failure(outcome_of(world.send(1, 0, buffer{mib})), errc::withdrawn, {"claimed the message"});
    }
    for (int i = 0; i < 2 && world.rank() == 1; ++i) {
      const caf::actor prober = self->spawn([=](self_ptr own) {
        world.matched_probe(0, 0).then(
            own, [=](probed& seen) { comm::mail(own, static_cast<std::uint64_t>(seen.message)).send(world[1]); });
      });
      self->wait_for(prober);
      self->receive([&](std::uint64_t number) {
        if (i == 0) CHECK(world.recv(claim{number}).wait().size == mib);
      });
    }
    world.barrier().wait();
  });
}

}  // namespace
}  // namespace comm::test
