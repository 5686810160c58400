// What every network link must do.
#include <doctest/doctest.h>

#include <csignal>

#include "tests/net/hosts.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr std::size_t piece = 8000;

/// Sends every frame back until the peer is closed.
void echo(node& mine, int peer) {
  for (std::size_t next = 0;; ++next) {
    run_until({&mine}, [&] { return mine[peer].frames.size() > next || mine[peer].closed; });
    if (mine[peer].closed) return;
    send({&mine}, peer, bytes{mine[peer].frames[next]});
  }
}

void echo_on_this_host(const wire& other) {
  node mine;
  echo(mine, mine.number_of(other.meet(mine).id));
  other.nudge();
}

void ping(const nodes& all, int peer) {
  const auto& frames = (*all.front())[peer].frames;
  const std::size_t before = frames.size();
  send(all, peer, numbered_frame(before, 8));
  run_until(all, [&] { return frames.size() > before; });
  REQUIRE(frames.back() == numbered_frame(before, 8));
}

const char* const near_v4 = "address add 10.7.0.1/24 dev one";
const char* const far_v4 = "address add 10.7.0.2/24 dev one";

}  // namespace

TEST_CASE("frames of all sizes come back from another process whole and in order") {
  remote other{echo_on_this_host};
  node mine;
  const int peer = mine.connect(other->meet(mine));
  const std::size_t most = mine.tested().describe().max_frame;
  std::vector<std::size_t> sizes{1, most, most, 2, most - 1};
  for (std::size_t i = 0; i < 600; ++i) sizes.push_back(1 + (i * 2654435761U) % (most >> (i % 14)));
  for (std::size_t i = 0; i < sizes.size(); ++i) send({&mine}, peer, numbered_frame(i, sizes[i]));
  run_until({&mine}, [&] { return mine[peer].frames.size() == sizes.size(); });
  for (std::size_t i = 0; i < sizes.size(); ++i) REQUIRE((mine[peer].frames[i] == numbered_frame(i, sizes[i])));
  mine.close(peer);
  other->await({&mine});
  other.join();
}

TEST_CASE("no wake-up is lost in a ping-pong where both sides sleep") {
  remote other{echo_on_this_host};
  node mine;
  const int peer = mine.connect(other->meet(mine));
  for (int i = 0; i < 1000; ++i) ping({&mine}, peer);
}

TEST_CASE("a worker can connect to its own address") {
  node mine;
  const int peer = mine.connect(mine.address());
  const std::size_t size = mine.tested().describe().max_frame;
  const std::size_t count = (std::size_t{16} << 20) / size;
  send_numbered({&mine}, peer, count, size);
  run_until({&mine}, [&] { return mine[peer].frames.size() == count; });
  require_numbered(mine[peer], count, size);
}

TEST_CASE("connecting from both sides at once loses no frame, however the turns fall") {
  node a;
  node b;
  for (unsigned pattern = 0; pattern < 64; ++pattern) {
    const int to_b = a.connect(b.address());
    const int to_a = b.connect(a.address());
    for (unsigned step = 0; step < 6; ++step) ((pattern >> step & 1U) != 0 ? a : b).turn();
    send_numbered({&a, &b}, to_b, 3, 20);
    send_numbered({&b, &a}, to_a, 3, 30);
    run_until({&a, &b}, [&] { return a[to_b].frames.size() == 3 && b[to_a].frames.size() == 3; });
    require_numbered(a[to_b], 3, 30);
    require_numbered(b[to_a], 3, 20);
    a.close(to_b);
    require_end({&b, &a}, to_a, errc::closed);
  }
}

TEST_CASE("a new connection from a worker comes after the last frames of the one that it closed") {
  node a;
  node b;
  const auto [first, old_a] = join(a, b);
  send_numbered({&a, &b}, first, 10, piece);
  a.close(first);
  const int second = a.connect(b.address());
  send_numbered({&a, &b}, second, 2, 9);
  require_end({&b, &a}, old_a, errc::closed);
  require_numbered(b[old_a], 10, piece);
  const int new_a = b.number_of(a.self().id);
  run_until({&a, &b}, [&] { return b[new_a].frames.size() == 2; });
  require_numbered(b[new_a], 2, 9);
}

TEST_CASE("closing loses no frame, although the peer has not read and goes on sending") {
  remote other{[](const wire& parent) {
    node mine;
    const int peer = mine.connect(parent.meet(mine));
    send_numbered({&mine}, peer, 1, 1);
    parent.await({&mine});
    parent.nudge();
    const auto count = byte_reader{parent.hear()}.get<std::size_t>();
    for (int i = 0; i < 10; ++i) mine.try_send(peer, numbered_frame(0, piece));
    require_end({&mine}, peer, errc::closed);
    require_numbered(mine[peer], count, piece);
  }};
  {
    node mine;
    const int peer = mine.number_of(other->meet(mine).id);
    run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
    other->nudge();
    other->await({&mine});
    const std::size_t count = fill(mine, peer, piece);
    REQUIRE(count > 0);
    mine.close(peer);
    CHECK(mine.try_send(peer, numbered_frame(0, 1)) == send_result::full);
    other->tell(bytes_of(count));
  }
  other.join();
}

TEST_CASE("the frames of a killed peer come before its end, which a forked child does not hide") {
  remote other{[](const wire& parent) {
    node mine;
    const int peer = mine.connect(parent.meet(mine));
    send_numbered({&mine}, peer, 1, piece);
    parent.await({&mine});
    if (::fork() == 0) {
      parent.await();  // holds every socket until the test ends
      ::_exit(0);
    }
    for (std::size_t i = 1; i < 5; ++i) send({&mine}, peer, numbered_frame(i, piece));
    drain({&mine}, peer);
    parent.nudge();
    ::pause();
  }};
  node mine;
  const worker_address theirs = other->meet(mine);
  const int peer = mine.number_of(theirs.id);
  run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
  other->nudge();
  other->await();
  other.kill();
  require_end({&mine}, peer, errc::peer_lost, "its process ended");
  require_numbered(mine[peer], 5, piece);
  require_end({&mine}, mine.connect(theirs), errc::peer_lost);
  other->nudge();
}

TEST_CASE("sending to a killed peer raises no signal, and its end leaves the worker asleep") {
  remote other{echo_on_this_host};
  node mine;
  const int peer = mine.connect(other->meet(mine));
  ping({&mine}, peer);
  other.kill();
  for (int i = 0; i < 20; ++i) mine.try_send(peer, numbered_frame(0, mine.tested().describe().max_frame));
  require_end({&mine}, peer, errc::peer_lost);
  run_for({&mine}, 100ms);
  const std::size_t before = mine.turns;
  run_for({&mine}, 200ms);
  CHECK(mine.turns - before < 10);
}

TEST_CASE("an idle worker sleeps without a timer") {
  node a;
  node b;
  join(a, b);
  // What was asked for while connecting may still be due.
  run_for({&a, &b}, 300ms);
  const std::size_t before = a.turns;
  run_for({&a, &b}, 400ms);
  CHECK(a.turns - before < 4);
}

TEST_CASE("only the job's key or the worker's guest key opens a connection") {
  node member;
  node outsider{{.key = "another key"}};
  require_end({&outsider, &member}, outsider.connect(member.address()), errc::refused, "another key");
  worker_address invitation = member.address();
  invitation.guest_key = member.self().guest_key_of(member.self().id + 2);
  require_end({&outsider, &member}, outsider.connect(invitation), errc::refused, "another key");
  CHECK(member.admissions == 0);

  invitation.guest_key = member.self().guest_key_of(member.self().id);
  const int guest = member.number_of(outsider.self().id);
  send_numbered({&outsider, &member}, outsider.connect(invitation), 1, 8);
  run_until({&outsider, &member}, [&] { return !member[guest].frames.empty(); });
}

TEST_CASE("a worker that is not admitted, or that calls the wrong one, is told so") {
  node a;
  node b;
  worker_address stale = b.address();
  stale.id += 2;
  require_end({&a, &b}, a.connect(stale), errc::peer_lost, "another worker answered");
  b.refuses_all = true;
  require_end({&a, &b}, a.connect(b.address()), errc::refused, "refused");
}

TEST_CASE("a damaged address is unreachable") {
  node a;
  worker_address damaged = a.address();
  REQUIRE(a.tested().reach(damaged).ok());
  damaged.id += 2;
  damaged.parts.front().data.pop_back();
  CHECK(a.tested().reach(damaged).code() == errc::unreachable);
  require_end({&a}, a.connect(damaged), errc::unreachable, "damaged");
}

TEST_CASE("a host that goes silent with data in flight is lost" * doctest::skip(!can_make_hosts())) {
  const auto near = [](remote& far) {
    node mine{networked()};
    const int peer = mine.connect(far->meet(mine));
    ping({&mine}, peer);
    far.stop();
    // Both directions now lead to hardware addresses that nobody has.
    ip("link set one address 02:00:00:00:00:98\nneighbour replace 10.7.0.2 dev one lladdr 02:00:00:00:00:99 nud "
       "permanent");
    fill(mine, peer, piece);
    require_end({&mine}, peer, errc::peer_lost, "stopped answering");
  };
  const auto far = [](const wire& other) {
    node mine{networked()};
    echo(mine, mine.number_of(other.meet(mine).id));
  };
  on_two_hosts({near_v4, near}, {far_v4, far});
}

TEST_CASE("a stopped peer on another host stays alive, before it accepts and with a full window" *
          doctest::skip(!can_make_hosts())) {
  const auto near = [](remote& far) {
    node mine{networked()};
    node late{networked()};
    const worker_address theirs = far->meet(mine);
    const int peer = mine.connect(theirs);
    ping({&mine}, peer);
    far.stop();
    const int late_peer = late.connect(theirs);
    const std::size_t count = fill(mine, peer, piece);
    run_for({&mine, &late}, 3s);
    far.resume();
    send_numbered({&late, &mine}, late_peer, 1, 8);
    run_until({&mine, &late}, [&] { return mine[peer].frames.size() == count + 1; });
    far.kill();
    require_end({&mine}, peer, errc::peer_lost, "its process ended");
  };
  const auto far = [](const wire& other) {
    node mine{networked()};
    echo(mine, mine.number_of(other.meet(mine).id));
  };
  on_two_hosts({near_v4, near}, {far_v4, far});
}

TEST_CASE("two hosts that have only IPv6 connect to each other at once" * doctest::skip(!can_make_hosts())) {
  const auto side = [](const wire& other) {
    node mine{networked()};
    for (int round = 0; round < 10; ++round) {
      const int peer = mine.connect(other.meet(mine));
      send_numbered({&mine}, peer, 20, piece);
      run_until({&mine}, [&] { return mine[peer].frames.size() == 20; });
      require_numbered(mine[peer], 20, piece);
      other.nudge();
      other.await({&mine});
      mine.close(peer);
    }
  };
  const auto near = [&](remote& far) {
    side(*far);
    far.join();
  };
  on_two_hosts({"address add fd07::1/64 dev one nodad", near}, {"address add fd07::2/64 dev one nodad", side});
}
