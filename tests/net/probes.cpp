// What a driver's probe says of a worker that is there, stopped, gone or out of reach.
#include <doctest/doctest.h>
#include <poll.h>
#include <sys/resource.h>

#include <comm/log.hpp>
#include <thread>

#include "tests/net/hosts.hpp"
#include "transports/ofi/ofi.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/tcp.hpp"

using namespace comm;
using namespace comm::test;

namespace {

using finding = death_probe::finding;
using std::chrono::steady_clock;

void for_each_link(const std::function<void(const node_options&)>& body) {
  std::vector all{shm_driver_entry(), tcp_driver_entry()};
  if (HAS_OFI_PLUGIN) all.push_back(ofi_driver_entry());
  for (const driver_entry& link : all) {
    INFO(link.name);
    // In a process of its own, because one that has loaded libfabric should not fork another that uses it.
    remote{[&](const wire&) { body({.make = link.make}); }}.join();
  }
}

/// The first finding other than `unknown`, if one comes in time.
finding answer_of(death_probe& probe, duration limit = 30s) {
  for (const time_point deadline = steady_clock::now() + limit; steady_clock::now() < deadline;) {
    if (const finding found = probe.poll(); found != finding::unknown) return found;
    std::this_thread::sleep_for(1ms);
  }
  return finding::unknown;
}

/// Longer than a round of the tcp probe.
constexpr duration whole_round = 2s;

void serve(const node_options& options, const wire& other) {
  node mine{options};
  static_cast<void>(other.meet(mine));
  other.await({&mine});
}

node_options tcp_between_hosts() {
  node_options options = networked();
  options.make = make_tcp_driver;
  return options;
}

/// The near host probes a worker of the far one, which `end_worker` destroys while its host stays.
void across_hosts(const std::string& near_extra, const std::string& far_extra,
                  const std::function<void(node&, worker_address, const std::function<void()>& end_worker)>& body) {
  const auto near = [&](remote& far) {
    node mine{tcp_between_hosts()};
    body(mine, far->meet(mine), [&] {
      far->nudge();
      far->await();
    });
  };
  const auto far = [](const wire& other) {
    serve(tcp_between_hosts(), other);
    other.nudge();
    other.await();
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one\n" + near_extra, near},
               {"address add 10.7.0.2/24 dev one\n" + far_extra, far});
}

void change_places(worker_address& address, const std::function<void(std::vector<tcp::ip_port>&)>& change) {
  auto where = tcp::listen_addresses::decode(address.parts.front().data).value();
  change(where.places);
  address.parts.front().data = where.encode();
}

/// The far host has the address, but nothing listens on this port: it stands for a third machine.
const tcp::ip_port third_machine{*tcp::ip_address::parse("10.7.0.2"), 1};

const std::string swallow = "neighbour replace 10.7.0.2 dev one lladdr 02:00:00:00:00:99 nud permanent";

}  // namespace

TEST_CASE("a probe finds a running or stopped process alive, and a killed one dead") {
  for_each_link([](const node_options& options) {
    remote other{[&](const wire& parent) { serve(options, parent); }};
    std::optional<node> mine{options};
    const worker_address theirs = other->meet(*mine);
    const auto probe = mine->tested().make_probe(theirs);
    const auto late_probe = mine->tested().make_probe(theirs);
    mine.reset();
    REQUIRE(answer_of(*probe) == finding::alive);
    other.stop();
    for (int i = 0; i < 20; ++i) REQUIRE(answer_of(*probe) == finding::alive);
    other.kill();
    REQUIRE(answer_of(*probe) == finding::dead);
    REQUIRE(probe->poll() == finding::dead);
    REQUIRE(answer_of(*late_probe) == finding::dead);
  });
}

TEST_CASE("a probe finds a worker alive that has closed its connection, and dead once it is destroyed") {
  for_each_link([](const node_options& options) {
    node mine{options};
    std::optional<node> other{options};
    const auto numbers = join(mine, *other);
    other->close(numbers.second);
    run_until({&mine, &*other}, [&] { return mine[numbers.first].closed.has_value(); });
    const auto probe = mine.tested().make_probe(other->address());
    REQUIRE(answer_of(*probe) == finding::alive);
    other.reset();
    REQUIRE(answer_of(*probe) == finding::dead);
  });
}

TEST_CASE("a probe finds a process dead whose forked child holds its listener") {
  for_each_link([](const node_options& options) {
    remote other{[&](const wire& parent) {
      node mine{options};
      if (::fork() == 0) {
        pollfd wire_end{parent.fd(), 0, 0};
        ::_exit(::poll(&wire_end, 1, 60'000));
      }
      static_cast<void>(parent.meet(mine));
      parent.await();
    }};
    node mine{options};
    const worker_address theirs = other->meet(mine);
    other.kill();
    REQUIRE(answer_of(*mine.tested().make_probe(theirs)) == finding::dead);
  });
}

TEST_CASE("a probed worker logs nothing and keeps nothing") {
  for_each_link([](node_options options) {
    options.config.log = log_level::debug;
    node mine{options};
    node other{options};
    const std::size_t before = open_descriptors();
    std::size_t lines = 0;
    set_log_sink([&](auto&&...) { ++lines; });
    auto probe = mine.tested().make_probe(other.address());
    for (int i = 0; i < 200; ++i) {
      REQUIRE(answer_of(*probe) == finding::alive);
      run_until({&other}, [&] { return other.turn() == 0 && open_descriptors() <= before + 1; });
    }
    probe.reset();
    REQUIRE(open_descriptors() == before);
    REQUIRE(lines == 0);
    REQUIRE(other.admissions == 0);
  });
}

TEST_CASE("a probe without a descriptor says nothing, and answers once it has one") {
  for_each_link([](const node_options& options) {
    node mine{options};
    node other{options};
    const auto probe = mine.tested().make_probe(other.address());
    rlimit limit{};
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
    const rlimit none{0, limit.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
    const finding found = probe->poll();
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &limit) == 0);
    REQUIRE(found == finding::unknown);
    REQUIRE(answer_of(*probe) == finding::alive);
  });
}

TEST_SUITE_BEGIN("probes between hosts" * doctest::skip(!can_make_hosts()));

TEST_CASE("a probe learns of a death only once the worker's host answers") {
  across_hosts("", "", [](node& mine, const worker_address& theirs, const auto& end_worker) {
    const auto probe = mine.tested().make_probe(theirs);
    REQUIRE(answer_of(*probe) == finding::alive);
    ip(swallow);
    end_worker();
    REQUIRE(answer_of(*probe, whole_round) == finding::unknown);
    ip("neighbour delete 10.7.0.2 dev one");
    REQUIRE(answer_of(*probe) == finding::dead);
  });
}

TEST_CASE("a third machine's refusal does not make a worker dead, whether its own host answers or is silent") {
  const auto body = [](node& mine, worker_address theirs, const auto& /*end_worker*/) {
    change_places(theirs, [](auto& places) {
      std::erase_if(places, [](const auto& place) { return place.address == third_machine.address; });
      places.insert(places.begin(), 6, third_machine);
    });
    const auto probe = mine.tested().make_probe(theirs);
    REQUIRE(answer_of(*probe) == finding::alive);
    ip("neighbour replace 10.8.0.2 dev two lladdr 02:00:00:00:00:99 nud permanent");
    REQUIRE(answer_of(*probe, whole_round) == finding::unknown);
  };
  across_hosts("address add 10.8.0.1/24 dev two", "address add 10.8.0.2/24 dev two", body);
}

TEST_CASE("a firewall that rejects with an ICMP message does not make a worker dead" *
          doctest::skip(!can_make_hosts() || ::access("/usr/sbin/nft", X_OK) != 0)) {
  const auto near = [](remote& far) {
    node mine{tcp_between_hosts()};
    const worker_address theirs = far->meet(mine);
    REQUIRE(answer_of(*mine.tested().make_probe(theirs), whole_round) == finding::unknown);
    require_end({&mine}, mine.connect(theirs), errc::peer_lost, "nothing listens");
  };
  const auto far = [](const wire& other) {
    REQUIRE(std::system("/usr/sbin/nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
                        "add rule ip wall in ip protocol tcp reject'") == 0);
    serve(tcp_between_hosts(), other);
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one", near}, {"address add 10.7.0.2/24 dev one", far});
}

TEST_CASE("unlikely addresses that are silent or have no route do not hide a death, and take few descriptors") {
  std::string unlikely = "address add 10.10.0.2/24 dev two";
  for (int i = 2; i < 8; ++i) unlikely += "\naddress add 10.9.0." + std::to_string(i) + "/24 dev two";
  const auto body = [](node& mine, const worker_address& theirs, const auto& end_worker) {
    const std::size_t before = open_descriptors();
    const auto probe = mine.tested().make_probe(theirs);
    REQUIRE(answer_of(*probe) == finding::alive);
    end_worker();
    REQUIRE(probe->poll() == finding::unknown);
    REQUIRE(open_descriptors() <= before + 4);
    REQUIRE(answer_of(*probe) == finding::dead);
  };
  across_hosts(
      "neighbour replace 10.7.0.9 dev one lladdr 02:00:00:00:00:99 nud permanent\nroute add 10.9.0.0/24 via 10.7.0.9",
      unlikely, body);
}

TEST_SUITE_END();
