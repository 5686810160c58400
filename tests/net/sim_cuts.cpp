// Cuts, heals, new stations and probes on the simulated network.
#include <doctest/doctest.h>

#include "tests/net/node.hpp"
#include "transports/sim/sim.hpp"

using namespace comm;
using namespace comm::test;

namespace {

using finding = death_probe::finding;

constexpr duration limit = 10s;

/// Two stations at first. Only the network's wake-ups give turns, so a lost one fails the test.
struct rig {
  explicit rig(std::uint64_t seed, sim_memory memory = sim_memory::none)
      : network{2, {.memory = memory, .piece = 16}, rng{seed}} {
    network.on_posted = [this](int to, time_point when) { wake_ups.emplace(when, to); };
    start(0);
    start(1);
  }

  node& start(int at) {
    node_options options;
    options.config.silence_timeout = limit;
    options.make = [this, at](const driver_context& context) { return network.make_link(at, context); };
    return stations.emplace_back(options);
  }

  void run_for(duration span) {
    const time_point end = network.now() + span;
    for (int at = 0; at < std::ssize(stations); ++at) wake_ups.emplace(network.now(), at);
    serve_until(end);
  }

  void serve_until(time_point end) {
    while (!wake_ups.empty() && wake_ups.begin()->first <= end) {
      const auto next = wake_ups.extract(wake_ups.begin());
      network.advance_to(next.key());
      while (next.mapped() != paused && stations[next.mapped()].turn() != 0) {
      }
    }
    network.advance_to(end);
  }

  int dial(int from, int to) { return stations[from].connect(stations[to].address()); }

  void connect() {
    of_a = dial(0, 1);
    run_for(1ms);
    of_b = b().number_of(a().self().id);
  }

  void send(int from, int peer, std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i)
      REQUIRE(stations[from].try_send(peer, numbered_frame(i, 16)) == send_result::sent);
  }

  finding ask(death_probe& probe) {
    if (const finding found = probe.poll(); found != finding::unknown) return found;
    run_for(1ms);
    return probe.poll();
  }

  node& a() { return stations[0]; }
  node& b() { return stations[1]; }

  std::multimap<time_point, int> wake_ups;
  sim_network network;
  std::deque<node> stations;
  int paused = -1;
  /// The number that each has for the other.
  int of_a = -1;
  int of_b = -1;
};

void for_each_seed(const std::function<void(rig&)>& body, sim_memory memory = sim_memory::none) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    INFO("seed ", seed);
    rig net{seed, memory};
    body(net);
  }
}

void require_closed(const node::record& link, errc code, std::string_view words) {
  REQUIRE(link.closed.has_value());
  REQUIRE(link.closed->code() == code);
  REQUIRE(link.closed->message().starts_with(words));
}

}  // namespace

TEST_CASE("a cut withholds even what is on its way, and a heal in time delivers all in order") {
  for_each_seed([](rig& net) {
    net.connect();
    net.send(0, net.of_a, 0, 20);
    net.network.cut(0, 1);
    net.send(0, net.of_a, 20, 40);
    net.send(1, net.of_b, 0, 10);
    net.run_for(8s);
    REQUIRE(net.b()[net.of_b].frames.empty());
    REQUIRE(net.a()[net.of_a].frames.empty());
    net.network.heal(1, 0);
    net.send(0, net.of_a, 40, 50);
    net.run_for(3 * limit);
    require_numbered(net.b()[net.of_b], 50, 16);
    require_numbered(net.a()[net.of_a], 10, 16);
    REQUIRE(!net.a()[net.of_a].closed);
    REQUIRE(!net.b()[net.of_b].closed);
  });
}

TEST_CASE("a lasting cut ends the connection on both sides within the last tenth of the timeout") {
  for_each_seed([](rig& net) {
    net.connect();
    net.network.cut(0, 1);
    net.run_for(limit * 9 / 10 - 1ns);
    REQUIRE(!net.a()[net.of_a].closed);
    REQUIRE(!net.b()[net.of_b].closed);
    net.serve_until(net.network.now() + limit / 10 + 1ns);
    require_closed(net.a()[net.of_a], errc::peer_lost, "its host stopped answering");
    require_closed(net.b()[net.of_b], errc::peer_lost, "its host stopped answering");
  });
}

TEST_CASE("a dial across a cut times out from its own start, and never arrives") {
  for_each_seed([](rig& net) {
    net.network.cut(0, 1);
    net.run_for(5s);
    const int peer = net.dial(0, 1);
    net.run_for(limit * 9 / 10 - 1ns);
    REQUIRE(!net.a()[peer].closed);
    net.run_for(limit / 10 + 1ns);
    require_closed(net.a()[peer], errc::unreachable, "its host stopped answering");
    net.network.heal(0, 1);
    net.run_for(1s);
    REQUIRE(net.b().admissions == 0);
    const int back = net.dial(1, 0);
    net.run_for(1ms);
    net.send(1, back, 0, 1);
  });
}

TEST_CASE("a paused station times out too, and the other side sees that after the heal") {
  for_each_seed([](rig& net) {
    net.connect();
    net.paused = 0;
    net.network.cut(0, 1);
    // Only the earlier of the two timeouts expires.
    const time_point first = std::min(net.network.next_arrival(0), net.network.next_arrival(1));
    const bool is_paused_first = first == net.network.next_arrival(0);
    net.serve_until(first);
    net.network.heal(0, 1);
    net.run_for(1ms);
    require_closed(net.b()[net.of_b], errc::peer_lost, is_paused_first ? "it gave up" : "its host stopped");
    net.paused = -1;
    net.run_for(1ms);
    require_closed(net.a()[net.of_a], errc::peer_lost, is_paused_first ? "its host stopped" : "it gave up");
  });
}

TEST_CASE("a connection that follows a lost one gets none of its frames") {
  for_each_seed([](rig& net) {
    net.connect();
    net.network.cut(0, 1);
    net.send(0, net.of_a, 7, 9);
    net.send(1, net.of_b, 7, 9);
    const int first = net.network.next_arrival(0) < net.network.next_arrival(1) ? 0 : 1;
    net.serve_until(net.network.next_arrival(first));
    net.dial(first, 1 - first);
    net.network.heal(0, 1);
    net.run_for(2 * limit);
    const int of_a = net.a().number_of(net.b().self().id);
    const int of_b = net.b().number_of(net.a().self().id);
    net.send(0, of_a, 0, 3);
    net.send(1, of_b, 0, 3);
    net.run_for(1ms);
    require_numbered(net.a()[of_a], 3, 16);
    require_numbered(net.b()[of_b], 3, 16);
  });
}

TEST_CASE("a death behind a cut shows only after the heal, to the link and to a probe") {
  for_each_seed([](rig& net) {
    net.connect();
    const auto probe = net.a().tested().make_probe(net.b().address());
    REQUIRE(net.ask(*probe) == finding::alive);
    net.network.cut(0, 1);
    net.send(1, net.of_b, 0, 5);
    net.network.kill(1);
    REQUIRE(net.ask(*probe) == finding::unknown);
    REQUIRE(!net.a()[net.of_a].closed);
    net.network.heal(0, 1);
    net.run_for(1ms);
    require_numbered(net.a()[net.of_a], 5, 16);
    require_closed(net.a()[net.of_a], errc::peer_lost, "its process ended");
    REQUIRE(net.ask(*probe) == finding::dead);
  });
}

TEST_CASE("a caller that dies behind a cut leaves no connection open") {
  for_each_seed([](rig& net) {
    net.network.cut(0, 1);
    net.dial(0, 1);
    net.network.kill(0);
    net.network.heal(0, 1);
    net.run_for(1ms);
    require_closed(net.b()[0], errc::peer_lost, "its process ended");
  });
}

TEST_CASE("remote memory stalls across a cut, goes on after a short one, and fails after a long one") {
  for (const duration length : {duration{1s}, limit}) {
    const auto body = [&](rig& net) {
      net.connect();
      bytes source = numbered_frame(1, 64);
      bytes copy(64);
      remote_memory& memory = *net.a().tested().as_remote_memory();
      REQUIRE(memory.attach(net.of_a, net.b().address()).ok());
      const remote_key key = net.b().regions().expose(source, access::read_only).value();
      net.network.cut(0, 1);
      memory.get({1, net.of_a, key, 0, copy});
      net.run_for(length);
      REQUIRE(net.a().transfers.empty());
      net.network.heal(0, 1);
      net.serve_until(net.network.now() + 1ms);
      REQUIRE(net.a().transfers.at(1).code() == (length < limit ? errc::ok : errc::peer_lost));
      REQUIRE(copy == (length < limit ? source : bytes(64)));
    };
    for_each_seed(body, sim_memory::by_nic);
  }
}

TEST_CASE("added stations can connect, and neither they nor a cut disturb other pairs") {
  rig net{1};
  net.connect();
  for (int at = 2; at < 100; ++at) {
    REQUIRE(net.network.add_station() == at);
    net.start(at);
  }
  net.network.cut(0, 99);
  const int peer = net.dial(99, 1);
  net.run_for(2 * limit);
  net.send(99, peer, 0, 2);
  net.send(0, net.of_a, 0, 3);
  net.run_for(1ms);
  require_numbered(net.b()[net.b().number_of(net.stations[99].self().id)], 2, 16);
  require_numbered(net.b()[net.of_b], 3, 16);
}

TEST_CASE("the seed decides when a connection times out") {
  const auto timeout_of = [](std::uint64_t seed) {
    rig net{seed};
    net.connect();
    net.network.cut(0, 1);
    return net.network.next_arrival(0);
  };
  CHECK(timeout_of(1) == timeout_of(1));
  CHECK(timeout_of(1) != timeout_of(2));
}
