// What is particular to the tcp driver, within one host.
#include "transports/tcp/tcp.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include <filesystem>
#include <set>

#include "libcomm/tls/acceptor.hpp"
#include "tests/field/usage.hpp"
#include "tests/net/remote.hpp"
#include "tests/net/tcp_mocks.hpp"
#include "transports/tcp/stream.hpp"

using namespace comm;
using namespace comm::test;

std::unique_ptr<driver> comm::test::make_tested_driver(const driver_context& context) {
  return make_tcp_driver(context);
}

settings comm::test::tested_settings() {
  return {.encryption = settings::from_environment().encryption};
}

namespace {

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

TEST_CASE("junk and a silent caller are dropped, and a member that was as slow dials again") {
  node mine{impatient()};
  node slow;
  const int peer = slow.connect(mine.address());
  slow.tested().poll();
  const mock_caller silent{mine};
  run_until({&mine}, [&] { return silent.is_dropped(); });
  send({&slow, &mine}, peer, numbered_frame(0, 8));
  CHECK(mine.admissions == 1);

  node patient{{.config = {.silence_timeout = 1h}}};
  using namespace std::string_view_literals;
  // A health check, an overlong record, an empty one, and the start of a first message of 64 KiB.
  for (const auto junk :
       {"GET /health HTTP/1.0\r\n\r\n"sv, "\x16\3\1\x40\0"sv, "\x16\3\1\0\0"sv, "\x16\3\1\0\4\1\1\0\0"sv}) {
    const mock_caller stranger{patient};
    stranger.say(bytes_of_text(junk));
    run_until({&patient}, [&] { return stranger.is_dropped(); });
  }
  CHECK(patient.admissions == 0);
}

TEST_CASE("strangers hold a bounded number of descriptors, and a member behind them gets in") {
  constexpr std::size_t crowd = 3 * tls::acceptor::most_strangers;
  node mine{{.config = {.silence_timeout = 1h}}};
  node member{{.config = {}}};
  std::vector<descriptor> strangers(crowd);
  for (auto& each : strangers) each = tcp::start_connecting(contact_of(mine).loopback);
  const std::size_t before = open_descriptors();
  join(member, mine);
  CHECK(open_descriptors() <= before + tls::acceptor::most_strangers + 2);
}

TEST_CASE("an overlong frame closes its connection") {
  node mine;
  const descriptor socket = tcp::start_connecting(contact_of(mine).loopback);
  const auto tls = shake_hands_as(77, mine, socket);
  bytes word(tls::session::sealed_size(sizeof(tcp::frame_length)));
  const auto length = static_cast<tcp::frame_length>(tcp::max_frame + 1);
  word.resize(tls->seal({}, bytes_of(length), word));
  REQUIRE(tcp::send_whole(socket.get(), tested_settings().encryption ? word : bytes_of(length)));
  require_end({&mine}, mine.number_of(77), errc::protocol_error, "the limit is");
}

TEST_CASE("a listener that is no member of the job is not believed") {
  node mine;
  const mock_listener mock{mine};
  const int peer = mine.connect(mock.address);
  const descriptor socket = mock.accept(mine);
  SUBCASE("it has another wire version") {
    tcp::send_whole(socket.get(), bytes_of_text({"ctcp\2\0\0\0", 8}));
    require_end({&mine}, peer, errc::version_mismatch, wire_mismatch(2).message());
  }
  SUBCASE("it is another program") {
    tcp::send_whole(socket.get(), bytes_of_text("220 ready\r\n"));
    require_end({&mine}, peer, errc::peer_lost, "another program answered");
  }
  SUBCASE("it accepts without TLS") {
    tcp::send_whole(socket.get(), tls::make_greeting(tls::service::link, mock.address.id, wire_version));
    tcp::send_whole(socket.get(), bytes_of(tcp::link_reply::accepted));
    require_end({&mine}, peer, errc::protocol_error, "its handshake is malformed");
  }
}

TEST_CASE("workers that differ in COMM_ENCRYPTION refuse each other, and both say why") {
  node hidden{{.config = {.encryption = true}}};
  node clear{{.config = {.encryption = false}}};
  for (const auto& [caller, callee] : {std::pair{&hidden, &clear}, {&clear, &hidden}}) {
    const int at_hidden = hidden.number_of(clear.self().id);
    const int at_clear = clear.number_of(hidden.self().id);
    caller->connect(callee->address());
    require_end({&hidden, &clear}, at_hidden, errc::mismatch,
                "it has COMM_ENCRYPTION=off and this side COMM_ENCRYPTION=on");
    require_end({&clear, &hidden}, at_clear, errc::mismatch,
                "it has COMM_ENCRYPTION=on and this side COMM_ENCRYPTION=off");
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
