// How the tcp driver tells a failed path from a short cut, and from a peer that does not read.
#include <doctest/doctest.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <fstream>
#include <sstream>

#include "tests/net/hosts.hpp"

using namespace comm;
using namespace comm::test;

namespace {

using std::chrono::steady_clock;

const char* const near_address = "address add 10.7.0.1/24 dev one";
const char* const far_address = "address add 10.7.0.2/24 dev one";

/// Packets for the far host, answers to its probes too, now go to a hardware address that nobody has.
void cut() {
  ip("neighbour replace 10.7.0.2 dev one lladdr 02:00:00:00:00:99 nud permanent");
}

void heal() {
  ip("neighbour delete 10.7.0.2 dev one");
}

node_options with_silence(duration limit) {
  node_options options = networked();
  options.config.silence_timeout = limit;
  return options;
}

int greet(node& mine, const wire& other) {
  const int peer = mine.connect(other.meet(mine));
  send_numbered({&mine}, peer, 1, 8);
  run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
  mine[peer].frames.erase(mine[peer].frames.begin());
  return peer;
}

/// On this host.
std::size_t probes_sent() {
  std::ifstream table{"/proc/self/net/netstat"};
  std::string names;
  std::string values;
  std::getline(std::getline(table, names), values);
  std::istringstream name_list{names};
  std::istringstream value_list{values};
  for (std::string name, value; name_list >> name && value_list >> value;)
    if (name == "TCPKeepAlive") return std::stoul(value);
  throw std::runtime_error{"the kernel does not count keep-alive probes"};
}

/// Resets this process's connection that has sent the least.
void reset_quietest_connection() {
  constexpr std::uint8_t established = 1;
  std::map<std::uint64_t, int> by_bytes_sent;
  for (int fd = 0; fd < 256; ++fd) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_state == established)
      by_bytes_sent[info.tcpi_bytes_sent] = fd;
  }
  REQUIRE(by_bytes_sent.size() == 2);
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  REQUIRE(::connect(by_bytes_sent.begin()->second, &nowhere, sizeof nowhere) == 0);
}

}  // namespace

TEST_SUITE_BEGIN("between hosts" * doctest::skip(!can_make_hosts()));

TEST_CASE("a cut of 7 s with the default timeout loses no peer and no frame, and a dial outlasts it") {
  const auto near = [](remote& far) {
    node mine{with_silence(settings{}.silence_timeout)};
    node late{with_silence(settings{}.silence_timeout)};
    const int peer = greet(mine, *far);
    const worker_address theirs = far->meet(late);
    // The worst moment is just before a probe.
    run_for({&mine}, 900ms);
    cut();
    const int late_peer = late.connect(theirs);
    send_numbered({&mine}, peer, 3, 1000);
    run_for({&mine, &late}, 7s);
    heal();
    send_numbered({&late, &mine}, late_peer, 1, 8);
    require_end({&mine, &late}, peer, errc::closed);
    far.join();
  };
  const auto far = [](const wire& other) {
    node mine{with_silence(settings{}.silence_timeout)};
    const int peer = greet(mine, other);
    const int late = mine.number_of(other.meet(mine).id);
    run_until({&mine},
              [&] { return mine[peer].closed || (mine[peer].frames.size() == 3 && !mine[late].frames.empty()); });
    require_numbered(mine[peer], 3, 1000);
    mine.close(peer);
  };
  on_two_hosts({near_address, near}, {far_address, far});
}

TEST_CASE("a dial waits for a host that does not answer the search for it at first") {
  const auto near = [](remote& far) {
    node mine{with_silence(30s)};
    const int peer = mine.connect(far->meet(mine));
    run_for({&mine}, 4s);
    far->nudge();
    send_numbered({&mine}, peer, 1, 8);
  };
  const auto far = [](const wire& other) {
    node mine{networked()};
    ip("link set one arp off");
    static_cast<void>(other.meet(mine));
    other.await();
    ip("link set one arp on");
    other.await({&mine});
  };
  on_two_hosts({near_address, near}, {far_address, far});
}

TEST_CASE("a path that drops large packets ends in an error on both sides") {
  const auto near = [](remote& far) {
    node mine{networked()};
    const int peer = greet(mine, *far);
    far->await({&mine});
    send_numbered({&mine}, peer, 1, 1300);
    // Both sides' data is stuck, and either may give up first. Both reasons name the packets.
    require_end({&mine}, peer, errc::peer_lost, " packets");
    far.join();
  };
  const auto far = [](const wire& other) {
    node mine{networked()};
    const int peer = greet(mine, other);
    ip("link set one mtu 1280");
    other.nudge();
    require_end({&mine}, peer, errc::peer_lost, " packets");
  };
  on_two_hosts({near_address, near}, {far_address, far});
}

TEST_CASE("a peer that does not read stays alive for longer than a path may drop data") {
  constexpr std::size_t size = 300;
  const auto side = [](const wire& other) {
    node mine{networked()};
    const int peer = greet(mine, other);
    const bool reads = other.meet(mine).id < mine.self().id;
    if (reads) {
      const auto count = byte_reader{other.hear()}.get<std::size_t>();
      run_until({&mine}, [&] { return mine[peer].frames.size() == count || mine[peer].closed; });
      require_numbered(mine[peer], count, size);
      return mine.close(peer);
    }
    const std::size_t count = fill(mine, peer, size);
    run_for({&mine}, 3 * networked().config.silence_timeout + 1s);
    other.tell(bytes_of(count));
    require_end({&mine}, peer, errc::closed);
  };
  const auto near = [&](remote& far) {
    side(*far);
    far.join();
  };
  on_two_hosts({near_address, near}, {far_address, side});
}

TEST_CASE("one connection probes for all the peers on a host, and another takes over when it ends") {
  constexpr std::size_t count = 12;
  const auto near = [](remote& far) {
    node mine{networked()};
    std::vector<int> peers(count);
    for (int& peer : peers) peer = greet(mine, *far);
    const auto start = steady_clock::now();
    const std::size_t before = probes_sent();
    run_until({&mine}, [&] { return probes_sent() >= before + 3; });
    REQUIRE(probes_sent() - before <= 1 + static_cast<std::size_t>((steady_clock::now() - start) / 1s) + 1);

    far->nudge();
    require_end({&mine}, peers.front(), errc::closed);
    cut();
    for (const int peer : std::span{peers}.subspan(1))
      require_end({&mine}, peer, errc::peer_lost, "its host stopped answering for 2s (COMM_SILENCE_TIMEOUT)");
  };
  const auto far = [](const wire& other) {
    std::vector<std::unique_ptr<node>> all;
    std::vector<int> peers;
    for (std::size_t i = 0; i < count; ++i)
      peers.push_back(greet(*all.emplace_back(std::make_unique<node>(with_silence(1h))), other));
    other.await();
    all.front()->close(peers.front());
    other.await({all.front().get()});
  };
  on_two_hosts({near_address, near}, {far_address, far});
}

TEST_CASE("a reset of the silent connection alone ends the link on both sides") {
  const auto near = [](remote& far) {
    node mine{networked()};
    const int peer = greet(mine, *far);
    send_numbered({&mine}, peer, 1, 4000);
    far->await({&mine});
    reset_quietest_connection();
    require_end({&mine}, peer, errc::peer_lost);
    far->await({&mine});
  };
  const auto far = [](const wire& other) {
    node mine{networked()};
    const int peer = greet(mine, other);
    run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
    other.nudge();
    require_end({&mine}, peer, errc::peer_lost);
    other.nudge();
  };
  on_two_hosts({near_address, near}, {far_address, far});
}

TEST_SUITE_END();
