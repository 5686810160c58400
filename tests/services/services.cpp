// Names, spawning, the news of deaths, and the ways in which a job ends.
#include <csignal>
#include <thread>

#include "tests/services/test_actors.hpp"

using namespace comm;
using namespace comm::test;

namespace {

void publish_as(const stage& on, const caf::actor& actor, const std::string& name) {
  value_of(on.ask<bool>(actor, order::publish_v, name));
}

/// The script gets the actor, or a description of the failure.
void await_name(const stage& on, const std::string& name) {
  on.self->spawn([name, to = caf::actor_cast<caf::actor>(on.self)](caf::event_based_actor* self) {
    wait_for_name(team_of(self->system()), name)
        .then(
            self, [=](const caf::actor& found) { mail(self, found).send(to); },
            [=](const caf::error& reason) { mail(self, describe(reason)).send(to); });
  });
}

void kill_rank(const stage& on, int rank) {
  on.signal(on.hire(rank), SIGKILL);
  CHECK(on.next<rank_down>().rank == rank);
}

void await_exit(const stage& on) {
  on.next<caf::exit_msg>();
}

}  // namespace

TEST_CASE("a name is found from any rank, with its type checked, and can be waited for") {
  const auto body = [](const stage& on) {
    CHECK(failure_of(lookup(on.ranks, "late").result()) == "not_found: no actor is published as \"late\"");
    CHECK_SAYS(failure_of(wait_for_name(on.ranks, "late").timeout(20ms).result()), "timed_out");
    await_name(on, "late");
    const auto two = on.hire(2);
    publish_as(on, two, "late");
    CHECK(on.next<caf::actor>() == two);
    CHECK(value_of(lookup(peer{on.ranks, 0}, "late").result()) == two);
    CHECK_SAYS(failure_of(lookup<adder>(on.ranks, "late").result()), "mismatch");

    const auto typed = on.self->spawn(calculate, 0);
    value_of(publish(on.ranks, "both", typed).result());
    value_of(publish(on.ranks, "adds", adder{typed}).result());
    CHECK(value_of(on.ask<int>(value_of(lookup<adder>(on.ranks, "both").result()), order::add_v, 2, 3)) == 5);
    CHECK_SAYS(failure_of(lookup<calculator>(on.ranks, "adds").result()),
               "mismatch: the actor published as \"adds\" lacks");
    CHECK_SAYS(failure_of(lookup(on.ranks, "both").result()), "mismatch");

    CHECK_SAYS(failure_of(publish(on.ranks, "", typed).result()), "invalid_argument");
    CHECK_SAYS(failure_of(publish(on.ranks, "null", caf::actor{}).result()), "invalid_argument");
  };
  on_stage({.ranks = 3}, body, 1);
}

TEST_CASE("a name has one holder, and is free as soon as that has ended or is unpublished") {
  on_stage({.ranks = 3}, [](const stage& on) {
    for (int round = 0; round < 12; ++round) {
      const auto holder = on.hire(round / 2 % 3);
      publish_as(on, holder, "post");
      CHECK_SAYS(failure_of(on.ask<bool>(on.hire(round % 3), order::publish_v, std::string{"post"})), "already_exists");
      on.dismiss(holder);
      if (round % 4 == 0) CHECK_SAYS(failure_of(lookup(on.ranks, "post").result()), "not_found");
    }
    value_of(publish(on.ranks, "post", on.hire(1)).result());
    value_of(unpublish(on.ranks, "post").result());
    CHECK_SAYS(failure_of(unpublish(on.ranks, "post").result()), "not_found");
    publish_as(on, on.hire(2), "post");
  });
}

TEST_CASE("unpublish waits for a publish that is still open, and ends as that does") {
  on_stage({.ranks = 3}, [](const stage& on) {
    const auto mine = on.hire(0);
    auto granted = publish(on.ranks, "post", mine).start();
    value_of(unpublish(on.ranks, "post").result());
    CHECK(granted.result().outcome.ok());
    CHECK_SAYS(failure_of(lookup(peer{on.ranks, 2}, "post").result()), "not_found");

    const auto theirs = on.hire(1);
    publish_as(on, theirs, "post");
    auto denied = publish(on.ranks, "post", mine).start();
    CHECK_SAYS(failure_of(unpublish(on.ranks, "post").result()), "not_found");
    CHECK(denied.result().outcome.code() == errc::already_exists);
    CHECK(value_of(lookup(on.ranks, "post").result()) == theirs);
  });
}

TEST_CASE("names and waits for them survive the deaths of other ranks, the lowest ones too") {
  const auto body = [](const stage& on) {
    subscribe<rank_down>(on.ranks, on.self);
    const auto lasting = on.hire(3);
    publish_as(on, lasting, "lasting");
    publish_as(on, on.hire(0), "mortal");
    await_name(on, "late");
    for (const int victim : {0, 1}) {
      kill_rank(on, victim);
      CHECK(value_of(lookup(on.ranks, "lasting").result()) == lasting);
      CHECK_SAYS(failure_of(lookup(on.ranks, "mortal").result()), "not_found");
      publish_as(on, on.hire(victim + 1), "mortal");
    }
    publish_as(on, lasting, "late");
    CHECK(on.next<caf::actor>() == lasting);
  };
  on_stage({.ranks = 5, .keep_going = true, .survivors = 3}, body, 4);
}

TEST_CASE("spawning says what is wrong with the type, the arguments or the handle") {
  on_stage({}, [](const stage& on) {
    CHECK_SAYS(failure_of(spawn_on(on.ranks, 1, "nobody").result()), "not_found: rank 1 cannot spawn \"nobody\"");
    CHECK_SAYS(failure_of(spawn_on<calculator>(on.ranks, 1, "calculator", 1.5).result()), "invalid_argument");
    CHECK_SAYS(failure_of(spawn_on<calculator>(on.ranks, 1, "servant").result()), "mismatch");
    CHECK_SAYS(failure_of(spawn_on(on.ranks, 1, "servant", std::string(1 << 20, 'x')).result()), "more than 512");
    CHECK_THROWS_AS(peer(on.ranks, 2), comm::error);
    CHECK(value_of(on.ask<int>(value_of(spawn_on<adder>(on.ranks, 1, "calculator", 1).result()), order::add_v, 1, 1)) ==
          3);
  });
}

TEST_CASE("a death reaches subscribers while rank 0 is stopped, and those who subscribe later") {
  const auto body = [](const stage& on) {
    subscribe<rank_down>(on.ranks, on.self);
    const auto zero = on.hire(0);
    const int pid = value_of(on.ask<int>(zero, order::pid_v));
    on.signal(zero, SIGSTOP);
    kill_rank(on, 2);
    if (pid > 0) ::kill(pid, SIGCONT);
    const caf::scoped_actor late{on.self->system()};
    subscribe<rank_down>(on.ranks, late);
    CHECK(stage{late.ptr(), on.ranks}.next<rank_down>().rank == 2);
  };
  on_stage({.ranks = 3, .keep_going = true, .survivors = 2}, body, 1);
}

TEST_CASE("any actor can stop the job, which every root and subscriber hears once") {
  in_processes({.ranks = 3}, [] {
    CHECK(play([](const stage& on) {
            subscribe<stop_requested>(on.ranks, on.self);
            if (on.ranks.rank() == 2) mail(on.self, order::stop_v).send(on.hire(1));
            on.next<stop_requested>();
            CHECK(is_stop_requested(on.ranks));
            stop(on.ranks);
            const caf::scoped_actor late{on.self->system()};
            subscribe<stop_requested>(on.ranks, late);
            stage{late.ptr(), on.ranks}.next<stop_requested>();
            on.self->receive([](stop_requested) { FAIL_CHECK("told twice"); }, caf::after(0s) >> [] {});
          }) == 0);
  });
}

TEST_CASE("a signal to one rank stops the whole job, and the handlers are restored") {
  in_processes({.ranks = 3}, [] {
    std::signal(SIGTERM, SIG_DFL);
    CHECK(play([](const stage& on) {
            stop_on_signals(on.ranks);
            if (on.ranks.rank() == 2) ::kill(::getpid(), SIGINT);
            on.next<stop_requested>();
          }) == 0);
    CHECK((std::signal(SIGTERM, SIG_DFL) == SIG_DFL));
  });
}

TEST_CASE("a second signal ends the process at once") {
  const auto result = in_failing_job({"COMM_LOG=warning"}, [](const stage& on) {
    if (on.ranks.rank() != 1) return;
    stop_on_signals(on.ranks);
    std::raise(SIGINT);
    on.next<stop_requested>();
    std::cout << "asked to stop" << std::endl;
    std::raise(SIGTERM);
  });
  CHECK(result->out == "asked to stop\n");
  CHECK(result->status == 128 + SIGTERM);
}

TEST_CASE("any actor can abort the job, even one that keeps going") {
  const auto result = in_failing_job({"COMM_LOG=warning"}, [](const stage& on) {
    if (on.ranks.rank() == 0) mail(on.self, order::abort_v, std::string{"the disk is full"}).send(on.hire(2));
    await_exit(on);
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err, "rank 2: the job was aborted: the disk is full");
  CHECK_SAYS(result->err, "comm-run: rank 2 aborted");
}

TEST_CASE("a root that ignores a stop is named at the deadline") {
  const auto result = in_failing_job({"COMM_SHUTDOWN_TIMEOUT=2s"}, [](const stage& on) {
    if (on.ranks.rank() != 1) return;
    stop(on.ranks);
    await_exit(on);
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err,
             "rank 1: the job did not end within 2s: the root did not end on comm::stop_requested, 1 actor ");
}

TEST_CASE("the end has a deadline, names the actors that stay and counts the mail that does not arrive") {
  const auto result = in_failing_job({"COMM_SHUTDOWN_TIMEOUT=1s"}, [](const stage& on) {
    if (on.ranks.rank() != 0) return;
    const auto stuck = value_of(on.ask<caf::actor>(on.hire(1), order::breed_v, duration{1h}));
    // With the request above, that makes 1501 messages.
    value_of(on.ask<int>(on.hire(0), order::flood_v, stuck, 1500));
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err, "an actor of rank 1 that takes no mail, and 1501 messages may not have been delivered");
  CHECK_SAYS(result->err, "rank 1: the job did not end within 1s: 1 actor did not exit (");
}

TEST_CASE("actors in a program's own actor system reach libcomm from it") {
  in_processes({}, [] {
    caf::actor_system_config config;
    register_types<caf::id_block::test_actors>(config);
    config.add_actor_type("servant", servant);
    caf::actor_system system{config};
    CHECK_THROWS_AS(team_of(system), comm::error);
    {
      job rank{{.system = &system, .types = types<caf::id_block::test_actors>()}};
      const caf::scoped_actor self{system};
      const stage on{self.ptr(), team_of(system)};
      const auto hired = on.hire(on.ranks.next());
      const std::string name = "hired by " + std::to_string(on.ranks.rank());
      publish_as(on, hired, name);
      CHECK(value_of(lookup(on.ranks, name).result()) == hired);
      on.dismiss(hired);
      CHECK(rank.finish().message() == "");
      CHECK_SAYS(failure_of(lookup(on.ranks, name).result()), "closed");
    }
    CHECK_THROWS_AS(team_of(system), comm::error);
  });
}
