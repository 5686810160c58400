// The ofi plug-in on libfabric's own tcp;ofi_rxm provider.
#include "transports/ofi/ofi.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "tests/net/hosts.hpp"
#include "tests/net/memory_rig.hpp"

using namespace comm;
using namespace comm::test;

std::unique_ptr<driver> comm::test::make_tested_driver(const driver_context& context) {
  return make_ofi_driver(context);
}

settings comm::test::tested_settings() {
  return {.encryption = settings::from_environment().encryption, .ofi_provider = "tcp;ofi_rxm"};
}

namespace {

constexpr std::size_t large = std::size_t{32} << 20;

/// Exposes `large` bytes to the parent, and serves until it is nudged.
void serve_memory(const wire& parent) {
  node mine{unencrypted()};
  bytes region = numbered_frame(1, large);
  static_cast<void>(parent.meet(mine));
  parent.tell(bytes_of(expose(mine, region, access::read_only)));
  parent.await({&mine});
}

bool has_begun(const bytes& into) {
  return into.front() != std::byte{};
}

std::vector<void (*)(int)> handlers() {
  std::vector<void (*)(int)> result;
  for (int number = 1; number < SIGRTMIN; ++number)
    if (struct sigaction action{}; ::sigaction(number, nullptr, &action) == 0) result.push_back(action.sa_handler);
  return result;
}

node_options with_provider(const std::string& name) {
  node_options options;
  options.config.ofi_provider = name;
  return options;
}

}  // namespace

TEST_CASE("frames, gets and puts work with one thread turning both workers") {
  node a;
  node b;
  CHECK((a.tested().as_remote_memory() == nullptr) == tested_settings().encryption);
  exercise(a, b);
}

TEST_CASE("a sender that sleeps while its peer is not turned wakes by itself") {
  node a;
  node b;
  const auto peers = join(a, b);
  const int to_b = peers.first;
  const int to_a = peers.second;
  const std::size_t count = fill(a, to_b, 8000);
  a.turn();
  run_until({&a}, [&] { return a.tested().arm(); });
  CHECK(a.wake_time() != time_point::max());
  run_until({&a, &b}, [&] { return b[to_a].frames.size() == count; });
}

TEST_CASE("a worker that calls again while its old session waits for frames gets a new number") {
  // The random ids and the provider decide how the steps interleave.
  for (int round = 0; round < 10; ++round) {
    node a;
    node b;
    const int old_a = b.number_of(a.self().id);
    // Closing before the fabric has carried a frame ends the control link at once, while b's session lasts.
    const int first = a.connect(b.address());
    run_until({&a, &b}, [&] { return b.admissions != 0; });
    for (int i = 0; i < 2; ++i) {
      b.turn();
      a.turn();
    }
    a.close(first);
    send_numbered({&a, &b}, a.connect(b.address()), 2, 9);
    REQUIRE(b[old_a].closed.has_value());
    CHECK(b[old_a].closed.value_or(status{}).code() != errc::protocol_error);
    const int new_a = b.number_of(a.self().id);
    run_until({&a, &b}, [&] { return b[new_a].frames.size() == 2; });
  }
}

TEST_CASE("many gets at once are served by a process that sleeps between them") {
  remote other{serve_memory};
  node mine{unencrypted()};
  const int peer = mine.connect(other->meet(mine));
  const auto key = byte_reader{other->hear()}.get<remote_key>();
  bytes into(large);
  constexpr std::size_t count = 100;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t from = large * i / count;
    memory_of(mine).get({i, peer, key, from, std::span{into}.subspan(from, large * (i + 1) / count - from)});
  }
  for (std::size_t i = 0; i < count; ++i) REQUIRE(outcome_of({&mine}, i).ok());
  CHECK((into == numbered_frame(1, large)));
}

TEST_CASE("a withdrawal in the middle of a get fails it, and the link lives on") {
  node a{unencrypted()};
  node b{unencrypted()};
  const auto peers = join(a, b);
  auto* region = static_cast<std::byte*>(::mmap(nullptr, large, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(region, large, std::byte{1});
  const remote_key key = expose(b, {region, large}, access::read_only);
  bytes into(large);
  memory_of(a).get({1, peers.first, key, 0, into});
  run_until({&a, &b}, [&] { return has_begun(into); });
  REQUIRE(a.transfers.empty());
  b.regions().withdraw(key);
  SUBCASE("the memory stays") {}
  SUBCASE("the memory is taken away") {
    ::mprotect(region, large, PROT_NONE);
  }
  SUBCASE("the key is released") {
    b.regions().release(key);
  }
  CHECK(outcome_of({&a, &b}, 1).code() == errc::withdrawn);
  b.regions().release(key);
  ::munmap(region, large);

  bytes small = numbered_frame(2, 10);
  CHECK(get({&a, &b}, peers.first, expose(b, small, access::read_only), 0, std::span{into}.first(10)).ok());
  send_numbered({&a, &b}, peers.first, 1, 8);
  run_until({&a, &b}, [&] { return !b[peers.second].frames.empty(); });
}

TEST_CASE("a put to read-only memory is refused, and changes nothing") {
  node a{unencrypted()};
  node b{unencrypted()};
  const int peer = join(a, b).first;
  bytes region(100);
  bytes data = numbered_frame(1, 100);
  CHECK(put({&a, &b}, peer, expose(b, region, access::read_only), 0, data).code() == errc::refused);
  CHECK((region == bytes(100)));
  CHECK(put({&a, &b}, peer, {0, 0, ~std::uint64_t{}, 1}, 0, data).code() == errc::protocol_error);
  CHECK_FALSE(a[peer].closed.has_value());
}

TEST_CASE("a get from a peer that goes away fails, and its buffer is left alone from then on") {
  remote other{serve_memory};
  node mine{unencrypted()};
  const int peer = mine.connect(other->meet(mine));
  bytes into(large);
  memory_of(mine).get({1, peer, byte_reader{other->hear()}.get<remote_key>(), 0, into});
  run_until({&mine}, [&] { return has_begun(into); });
  other.stop();
  SUBCASE("it is detached") {
    memory_of(mine).detach(peer);
    REQUIRE(outcome_of({&mine}, 1).code() == errc::peer_lost);
    other.resume();
  }
  SUBCASE("it is given up") {
    memory_of(mine).give_up(1);
    REQUIRE(outcome_of({&mine}, 1).code() == errc::cancelled);
    other.resume();
  }
  SUBCASE("it is killed") {
    other.kill();
    REQUIRE_FALSE(outcome_of({&mine}, 1).ok());
  }
  into.assign(large, {});
  run_for({&mine}, 100ms);
  CHECK((into == bytes(large)));
}

TEST_CASE("a worker can end in the middle of a get from a stopped peer") {
  remote other{serve_memory};
  bytes into(large);
  node mine{unencrypted()};
  const int peer = mine.connect(other->meet(mine));
  memory_of(mine).get({1, peer, byte_reader{other->hear()}.get<remote_key>(), 0, into});
  run_until({&mine}, [&] { return has_begun(into); });
  other.stop();
  run_for({&mine}, 50ms);
  CHECK_FALSE(mine[peer].closed.has_value());
}

TEST_CASE("a get that is given up holds up neither the same peer's other gets nor its puts") {
  node a{unencrypted()};
  node b{unencrypted()};
  const int peer = join(a, b).first;
  bytes region = numbered_frame(1, large);
  bytes target(large);
  const remote_key key = expose(b, region, access::read_only);
  bytes given_up(large);
  bytes wanted(large);
  memory_of(a).get({1, peer, key, 0, given_up});
  memory_of(a).get({2, peer, key, 0, wanted});
  memory_of(a).put({3, peer, expose(b, target, access::writable), 0, region});
  // Until both have pieces posted, which the owner then leaves unanswered.
  run_until({&b, &a}, [&] { return given_up[large - (std::size_t{8} << 20)] != std::byte{}; });
  REQUIRE_FALSE(a.transfers.contains(1));
  memory_of(a).give_up(1);
  CHECK(outcome_of({&a}, 1).code() == errc::cancelled);
  CHECK(outcome_of({&a, &b}, 2).ok());
  CHECK(outcome_of({&a, &b}, 3).ok());
  CHECK((wanted == region));
  CHECK((target == region));
}

TEST_CASE("a put to a peer that is lost reads nothing of its buffer once it has failed") {
  node a{unencrypted()};
  node b{unencrypted()};
  const int peer = join(a, b).first;
  bytes target(large);
  bytes data(large, std::byte{1});
  memory_of(a).put({1, peer, expose(b, target, access::writable), 0, data});
  run_until({&a, &b}, [&] { return has_begun(target); });
  memory_of(a).detach(peer);
  REQUIRE(outcome_of({&a}, 1).code() == errc::peer_lost);
  std::memset(data.data(), 2, data.size());
  run_for({&a, &b}, 100ms);
  CHECK(std::memchr(target.data(), 2, target.size()) == nullptr);
}

TEST_CASE("neither loading libfabric nor opening a provider changes a signal handler") {
  const auto before = handlers();
  node over_tcp;
  // This provider hooks four signals with each endpoint.
  const node over_shm{with_provider("shm")};
  CHECK(handlers() == before);
  CHECK(over_tcp.tested().reach(over_shm.address()).message().starts_with("it uses the libfabric provider shm"));
}

TEST_CASE("an unknown provider or device is named in the error") {
  CHECK_THROWS_WITH_AS(node{with_provider("nonesuch")}, doctest::Contains{"COMM_OFI_PROVIDER=nonesuch"}, error);
  node_options options;
  options.config.ofi_device = "mlx9";
  CHECK_THROWS_WITH_AS(node{options}, doctest::Contains{"COMM_OFI_DEVICE=mlx9: no such device"}, error);
}

TEST_CASE("a job on one host uses the loopback device") {
  node mine;
  CHECK(mine.tested().describe().details == "provider tcp;ofi_rxm, device lo");
}

TEST_CASE("ranks spread over the NICs of one network, unless they are told which" * doctest::skip(!can_make_hosts())) {
  const auto near = [](remote&) {
    const auto device = [](int local_rank, const std::string& wanted) {
      node_options options = networked();
      options.local_rank = local_rank;
      options.config.ofi_device = wanted;
      return node{options}.tested().describe().details;
    };
    const std::string first = device(0, "");
    REQUIRE(device(1, "") != first);
    REQUIRE(device(2, "") == first);
    REQUIRE(device(0, "two").ends_with("two"));
    REQUIRE(device(1, "two").ends_with("two"));
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one\naddress add 10.7.0.3/24 dev two", near},
               {"", [](const wire& other) { other.await(); }});
}

TEST_CASE("a peer that TCP reaches but the fabric does not is unreachable" * doctest::skip(!can_make_hosts())) {
  const auto side = [](const wire& other) {
    node_options options = networked();
    options.config.ofi_device = "two";
    node mine{options};
    const int peer = mine.connect(other.meet(mine));
    run_until({&mine}, [&] { return mine[peer].closed.has_value(); });
    REQUIRE(mine[peer].closed->message().find("the fabric") != std::string::npos);
    other.nudge();
    other.await({&mine});
  };
  const auto near = [&](remote& far) {
    side(*far);
    far.join();
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one\naddress add 10.8.0.1/24 dev two", near},
               {"address add 10.7.0.2/24 dev one\naddress add 10.9.0.2/24 dev two", side});
}
