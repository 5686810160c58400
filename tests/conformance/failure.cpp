// Peers that are dead, and peers that only seem so.
#include <csignal>

#include <comm/info.hpp>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

constexpr int victim = 2;
constexpr std::uint64_t published = 50;
enum : std::uint64_t { tag_region = published, tag_pid, tag_large, tag_unanswered, tag_survivor };

void check_lost(request& pending) {
  check_failure(pending.result().outcome, errc::peer_lost, {"rank 2"});
}

[[noreturn]] void publish_and_stop(team world) {
  data memory(100);
  const region handle = world.expose(memory, permission::writable);
  const int pid = ::getpid();
  world.send(0, tag_region, std::span{&handle, 1}).start().wait();
  world.recv(0, tag_region).start().wait();
  std::array<request, 2> offers{world.send(0, tag_large, buffer{8 * mib}).start(),
                                world.send(0, tag_large, buffer{8 * mib}).start()};
  world.send(0, tag_pid, std::span{&pid, 1}).start().wait();
  for (std::uint64_t i = 0; i < published; ++i) world.send(0, i, buffer::adopt(pattern(500, i))).start().wait();
  std::raise(SIGSTOP);
  die();
}

void outlive_victim(team world, worker& own) {
  region handle;
  int pid = 0;
  world.recv(victim, tag_region, std::span{&handle, 1}).start().wait();
  world.send(victim, tag_region).start().wait();
  world.recv(victim, tag_pid, std::span{&pid, 1}).start().wait();
  REQUIRE(eventually([&] {
    own.progress();
    return process_state(pid) == 'T';
  }));
  request survivor = world.recv(any_source, tag_survivor).survive_deaths().start();
  std::array<request, 6> pending{world.recv(victim, tag_unanswered).start(),
                                 world.recv(any_source, tag_unanswered).start(),
                                 world.probe(victim, tag_unanswered).start(),
                                 world.send(victim, tag_unanswered).synchronous().start(),
                                 world.send(victim, tag_unanswered, buffer{mib}).start(),
                                 world.recv(victim, tag_large).start()};
  REQUIRE(::kill(pid, SIGKILL) == 0);
  REQUIRE(eventually([&] { return has_ended(pid); }));
  for (auto& each : pending) check_lost(each);

  for (std::uint64_t i = 0; i < published; ++i)
    CHECK(same(world.recv(victim, i).start().wait().data.view(), pattern(500, i)));
  std::array<request, 7> later{world.recv(victim, tag_large).start(),
                               world.recv(victim, 0).start(),
                               world.recv(any_source, 0).start(),
                               world.send(victim, 0).start(),
                               world.put(handle, 0, buffer{8}).start(),
                               world.get(handle, 0, buffer{8}).start(),
                               world.flush(victim).start()};
  for (auto& each : later) check_lost(each);
  CHECK(survivor.wait().peer == 1);
}

TEST_CASE("a killed rank's messages are delivered, and all else that concerns it fails and names it") {
  in_processes({.ranks = 3, .keep_going = true, .survivors = 2}, [] {
    job rank;
    const team world = rank.team();
    if (world.rank() == victim) publish_and_stop(world);
    if (world.rank() == 0) {
      outlive_victim(world, rank.worker());
    } else {
      // This rank has never talked to the victim.
      request any = world.recv(any_source, tag_unanswered).start();
      check_lost(any);
      world.send(0, tag_survivor).start().wait();
    }
    CHECK(rank.finish().message() == "");
  });
}

TEST_CASE("messages sent just before death arrive at a rank that has not yet looked") {
  in_processes({.keep_going = true, .survivors = 1}, [] {
    job rank;
    const team world = rank.team();
    int pid = ::getpid();
    if (world.rank() == 1) {
      world.send(0, tag_pid, std::span{&pid, 1}).start().wait();
      world.recv(0, tag_pid).start().wait();
      for (std::uint64_t i = 0; i < 10; ++i) world.send(0, i, buffer::adopt(pattern(100, i))).start().wait();
      die();
    }
    world.recv(1, tag_pid, std::span{&pid, 1}).start().wait();
    world.send(1, tag_pid).start().wait();
    // A fabric's send ends only with the receiver's help.
    REQUIRE(eventually([&] {
      if (uses("ofi")) rank.worker().progress();
      return has_ended(pid);
    }));
    for (std::uint64_t i = 0; i < 10; ++i) CHECK(same(world.recv(1, i).start().wait().data.view(), pattern(100, i)));
    check_failure(outcome_of(world.recv(1, 0)), errc::peer_lost, {"rank 1"});
  });
}

/// Whether a device serves RMA, which it does for a stopped process too once it is connected.
bool has_rdma_device(const side& s) {
  const auto is_verbs = [](const transport_info& each) { return contains(each.details, "provider verbs"); };
  return route_to(s.peers, s.other).memory == "ofi" && std::ranges::any_of(transports_of(s.peers), is_verbs);
}

/// With cma the request ends though the peer is stopped. Otherwise it waits, and does not take the peer for dead.
void check_against_stopped_peer(const side& s, request& pending) {
  if (uses("cma")) return static_cast<void>(pending.wait());
  check_failure(outcome_of(s.peers.recv(s.other, tag_unanswered).timeout(50ms)), errc::timed_out);
  if (!has_rdma_device(s)) CHECK_FALSE(pending.ready());
}

TEST_CASE("a stopped peer stays alive, and with cma its data moves without it") {
  in_pair([](const side& job_side) {
    const data message = pattern(4 * mib, 1);
    const auto offer_and_stop = [&](const side& s) {
      request out = s.peers.send(s.other, 1, message).start();
      s.tell(0);
      s.stop();
      out.wait();
    };
    for (const std::string method : bulk_methods) {
      job_side.with_workers({{"COMM_BULK", method}}, [&](const side& s) {
        s.step(
            "a stopped sender, with COMM_BULK=" + method, [&] { offer_and_stop(s); },
            [&] {
              request in;
              s.while_other_is_stopped([&] {
                in = s.peers.recv(s.other, 1).start();
                check_against_stopped_peer(s, in);
              });
              CHECK(same(in.wait().data.view(), message));
            });
      });
      if (!uses("cma")) break;
    }

    const side& s = job_side;
    s.step(
        "a withdrawal that has timed out can be taken up again", [&] { s.stop(); },
        [&] {
          data memory(100);
          const region own = s.peers.expose(memory, permission::writable);
          s.while_other_is_stopped([&] {
            for (int tries = 0; tries < 2; ++tries)
              check_failure(outcome_of(s.peers.withdraw(own).timeout(5ms)), errc::timed_out, {"may still write"});
          });
          s.peers.withdraw(own).wait();
          check_failure(outcome_of(s.peers.withdraw(own)), errc::invalid_argument);
        });
    s.step(
        "a stopped target",
        [&] {
          data memory(message.size());
          const region own = s.peers.expose(memory, permission::writable);
          s.tell(own);
          s.stop();
          s.await();
          s.peers.withdraw(own).start().wait();
          CHECK(same(memory, message));
        },
        [&] {
          const auto theirs = s.hear<region>();
          request back;
          s.while_other_is_stopped([&] {
            s.peers.put(theirs, 0, message).start();
            s.peers.fence(s.other);
            back = s.peers.get(theirs, 0, buffer{message.size()}).start();
            check_against_stopped_peer(s, back);
          });
          CHECK(same(back.wait().data.view(), message));
          s.nudge();
        });
    if (uses("cma")) return;
    s.step(
        "a timeout ends a transfer that needs the stopped peer, and a device needs none",
        [&] {
          const region own = s.peers.expose(message);
          s.tell(own);
          offer_and_stop(s);
          s.peers.withdraw(own).start().wait();
        },
        [&] {
          const auto theirs = s.hear<region>();
          CHECK(s.hear<int>() == 0);
          s.while_other_is_stopped([&] {
            if (has_rdma_device(s)) {
              CHECK(same(s.peers.recv(s.other, 1).wait().data.view(), message));
              CHECK(same(s.peers.get(theirs, 0, buffer{message.size()}).wait().data.view(), message));
              return;
            }
            check_failure(outcome_of(s.peers.recv(s.other, 1).timeout(20ms)), errc::timed_out, {"rank 0"});
            check_failure(outcome_of(s.peers.get(theirs, 0, buffer{mib}).timeout(20ms)), errc::timed_out, {"rank 0"});
          });
        });
    s.step("the link works afterwards", [&] { s.exchange(); });
  });
}

}  // namespace
}  // namespace comm::test
