// What is particular to the tcp driver, within one host.
#include "transports/tcp/tcp.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>

#include <filesystem>
#include <set>

#include "tests/field/usage.hpp"
#include "tests/net/remote.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/stream.hpp"

using namespace comm;
using namespace comm::test;

std::unique_ptr<driver> comm::test::make_tested_driver(const driver_context& context) {
  return make_tcp_driver(context);
}

settings comm::test::tested_settings() {
  return {};
}

namespace {

tcp::listen_addresses contact_of(const node& owner) {
  return tcp::listen_addresses::decode(owner.address().parts.front().data).value_or(tcp::listen_addresses{});
}

bool is_readable(const descriptor& socket) {
  pollfd entry{socket.get(), POLLIN, 0};
  return ::poll(&entry, 1, 0) == 1;
}

template <class Message>
Message hear(node& other, const descriptor& socket) {
  tcp::message_reader<Message> box;
  run_until({&other}, [&] { return box.read(socket.get()) || box.complete(); });
  REQUIRE(box.complete());
  return box.message();
}

/// A plain socket that has been greeted by the node.
struct caller {
  explicit caller(node& callee)
      : socket{tcp::start_connecting(contact_of(callee).loopback)}, greeted{hear<tcp::greeting>(callee, socket)} {}

  void say(bytes_view data) const { REQUIRE(tcp::send_whole(socket.get(), data)); }
  [[nodiscard]] bool is_dropped() const { return tcp::end_of(socket.get()).value_or(EPROTO) != EPROTO; }

  descriptor socket;
  tcp::greeting greeted;
};

/// A plain listening socket, and an address that leads to it.
struct mock_listener {
  explicit mock_listener(const node& model)
      : socket{tcp::listen_on(contact_of(model).loopback.address)}, address{model.address()} {
    tcp::listen_addresses where = contact_of(model);
    where.loopback = tcp::local_end(socket.get());
    address.id += 2;
    address.parts.front().data = where.encode();
  }

  [[nodiscard]] descriptor accept(node& dialler) const {
    run_until({&dialler}, [&] { return is_readable(socket); });
    return descriptor{::accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK)};
  }

  descriptor socket;
  worker_address address;
};

std::set<int> descriptors_that_survive_exec() {
  std::set<int> result;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"})
    if (const int fd = std::stoi(entry.path().filename()); ::fcntl(fd, F_GETFD) == 0) result.insert(fd);
  return result;
}

node_options impatient() {
  node_options options;
  options.config.silence_timeout = 1s;
  return options;
}

}  // namespace

TEST_CASE("a lone frame and a reply leave at once, and a backlog is gathered") {
  node a;
  node b;
  const bytes frame = numbered_frame(0, 8);
  const int to_b = a.connect(b.address());
  const int to_a = b.number_of(a.self().id);
  REQUIRE(a.try_send(to_b, frame) == send_result::full);
  drain({&a, &b}, to_b);
  for (std::size_t round = 1; round <= 3; ++round) {
    CHECK(a.try_send(to_b, frame) == send_result::sent);
    CHECK(a.try_send(to_b, frame) == send_result::held);
    CHECK_FALSE(a.tested().arm());
    run_until({&b}, [&] { return b[to_a].frames.size() == 2 * round - 1; });
    CHECK(b.try_send(to_a, frame) == send_result::sent);
    a.turn();
    CHECK_FALSE(a[to_b].awaits_drained);
    run_until({&b}, [&] { return b[to_a].frames.size() == 2 * round; });
  }
}

TEST_CASE("a peer on the same host costs two descriptors, even when both sides connect") {
  remote other{[](const wire& parent) {
    node mine;
    const int peer = mine.connect(parent.meet(mine));
    send({&mine}, peer, numbered_frame(0, 8));
    parent.await({&mine});
  }};
  node mine;
  const std::size_t before = open_descriptors();
  const int peer = mine.connect(other->meet(mine));
  run_until({&mine}, [&] { return !mine[peer].frames.empty() && open_descriptors() == before + 2; });
  other->nudge();
  require_end({&mine}, peer, errc::peer_lost);
  CHECK(open_descriptors() == before);
}

TEST_CASE("every descriptor closes on exec") {
  const auto before = descriptors_that_survive_exec();
  node a;
  node b;
  join(a, b);
  CHECK(descriptors_that_survive_exec() == before);
}

TEST_CASE("idle peers hold no buffers") {
  constexpr std::size_t count = 40;
  const auto allocated = [] { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; };
  node hub;
  std::vector<std::unique_ptr<node>> spokes;
  for (std::size_t i = 0; i < count; ++i) {
    node& spoke = *spokes.emplace_back(std::make_unique<node>());
    const int peer = hub.connect(spoke.address());
    send({&spoke, &hub}, spoke.connect(hub.address()), numbered_frame(0, tcp::max_frame));
    run_until({&hub, &spoke}, [&] { return !hub[peer].frames.empty(); });
    hub[peer].frames.clear();
  }
  spokes.clear();  // the hub has not heard of it yet
  if (can_measure_use()) CHECK(allocated() < count * tcp::max_frame / 4);
}

TEST_CASE("a job on one host listens on loopback only") {
  node mine;
  CHECK(contact_of(mine).loopback.address.text() == "127.0.0.1");
  CHECK(contact_of(mine).places.empty());
  worker_address elsewhere = mine.address();
  ++elsewhere.host;
  CHECK(mine.tested().reach(elsewhere).code() == errc::unreachable);
}

TEST_CASE("a health check and a silent caller are dropped, and a member that was as slow dials again") {
  node mine{impatient()};
  node slow;
  const int peer = slow.connect(mine.address());
  slow.tested().poll();
  const caller silent{mine};
  const caller checker{mine};
  checker.say(bytes_of_text("GET /health HTTP/1.0\r\n\r\n"));
  run_until({&mine}, [&] { return checker.is_dropped() && silent.is_dropped(); });
  CHECK(mine.admissions == 0);
  send({&slow, &mine}, peer, numbered_frame(0, 8));
  CHECK(mine.admissions == 1);
}

TEST_CASE("a proof is good for one greeting only, and an overlong frame closes its connection") {
  node mine;
  const caller first{mine};
  const caller second{mine};
  tcp::auth_request claimed{.id = 77, .process = contact_of(mine).process};
  claimed.signature = claimed.sign(mine.self().job_key, first.greeted);
  second.say(bytes_of(claimed));
  CHECK(hear<tcp::auth_reply>(mine, second.socket).given == tcp::auth_result::wrong_key);
  first.say(bytes_of(claimed));
  REQUIRE(hear<tcp::auth_reply>(mine, first.socket).given == tcp::auth_result::accepted);
  const int peer = mine.number_of(77);
  first.say(bytes_of(static_cast<tcp::frame_length>(tcp::max_frame + 1)));
  require_end({&mine}, peer, errc::protocol_error, "the limit is");
}

TEST_CASE("a listener that is no member of the job is not believed") {
  node mine;
  const mock_listener mock{mine};
  const int peer = mine.connect(mock.address);
  const descriptor socket = mock.accept(mine);
  tcp::greeting greeted{.id = mock.address.id};
  SUBCASE("it has another wire version") {
    ++greeted.start.version;
    tcp::send_whole(socket.get(), bytes_of(greeted.start));
    require_end({&mine}, peer, errc::version_mismatch, wire_mismatch(wire_version + 1).message());
  }
  SUBCASE("it is another program") {
    tcp::send_whole(socket.get(), bytes_of_text("220 ready\r\n"));
    require_end({&mine}, peer, errc::peer_lost, "another program answered");
  }
  SUBCASE("it accepts without a proof") {
    tcp::send_whole(socket.get(), bytes_of(greeted));
    tcp::send_whole(socket.get(), bytes_of(tcp::auth_reply{tcp::auth_result::accepted}));
    require_end({&mine}, peer, errc::refused, "another key");
  }
}

TEST_CASE("without a free descriptor a dial names the limit, and a listener sleeps until there is one") {
  remote limited{[](const wire& parent) {
    node mine;
    node spare;
    const int peer = mine.number_of(parent.meet(mine).id);
    const rlimit limit{64, 64};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &limit) == 0);
    std::vector<descriptor> hoard;
    while (hoard.emplace_back(::dup(mine.event_fd()))) continue;
    require_end({&spare}, spare.connect(mine.address()), errc::exhausted, "ulimit -n");
    parent.nudge();
    parent.await();
    run_for({&mine}, 300ms);
    REQUIRE(mine.turns < 200);
    REQUIRE(mine.admissions == 0);
    hoard.clear();
    run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
  }};
  node mine;
  const int peer = mine.connect(limited->meet(mine));
  limited->await();
  mine.turn();
  limited->nudge();
  send({&mine}, peer, numbered_frame(0, 8));
  limited.join();
}
