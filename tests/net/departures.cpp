// A peer that has gone leaves nothing in a driver.
#include <doctest/doctest.h>
#include <malloc.h>
#include <poll.h>

#include <climits>

#include "tests/field/usage.hpp"
#include "tests/net/memory_rig.hpp"
#include "transports/cma/cma.hpp"
#include "transports/ofi/ofi.hpp"
#include "transports/self/self.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr int warm_up_rounds = 600;
constexpr int measured_rounds = 2000;
constexpr std::array first_numbers{0, INT_MAX - 100'000};

std::vector<driver_entry> links() {
  std::vector all{shm_driver_entry(), tcp_driver_entry()};
  if (HAS_OFI_PLUGIN) all.push_back(ofi_driver_entry());
  return all;
}

std::int64_t heap_in_use() {
  const auto heap = ::mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

/// The bound is a quarter of what the smallest allocation in each round would add.
void check_level(const std::function<void(int)>& round) {
  for (int i = 0; i < warm_up_rounds; ++i) round(i);
  const std::int64_t before = heap_in_use();
  for (int i = 0; i < measured_rounds; ++i) round(i);
  if (can_measure_use()) CHECK(heap_in_use() - before < 8 * measured_rounds);
}

/// Completes one get, then gives up one and leaves one for the peer's end.
void start_transfers(node& own, node& owner, int peer, memory_registrar& registrar, std::span<std::byte> memory) {
  REQUIRE(memory_of(own).attach(peer, owner.address()).ok());
  const auto key = registrar.expose(memory.first(8), access::read_only).value_or(remote_key{});
  REQUIRE(get({&own, &owner}, peer, key, 0, memory.last(8)).ok());
  for (const std::uint64_t id : {UINT64_MAX - peer, std::uint64_t{1}})
    memory_of(own).get({id, peer, key, 0, memory.last(8)});
  memory_of(own).give_up(UINT64_MAX - peer);
}

void detach_and_check(node& own, int peer) {
  memory_of(own).detach(peer);
  own.turn();
  REQUIRE(own.transfers.at(UINT64_MAX - peer).code() == errc::cancelled);
  REQUIRE(own.transfers.at(1).code() == errc::peer_lost);
  own.transfers.clear();
}

}  // namespace

TEST_CASE("connecting and closing leave a link's heap level, whichever side closes") {
  for (const driver_entry& link : links())
    for (const int first : first_numbers) {
      INFO(link.name, " from peer ", first);
      node_options options{.first_peer_number = first, .make = link.make};
      options.config.encryption = first == 0;
      node a{options};
      node b{options};
      bytes memory(16);
      check_level([&](int round) {
        const auto [to_b, to_a] = join(a, b);
        if (a.tested().as_remote_memory() != nullptr) {
          const auto registrar = memory_of(b).make_registrar(-1);
          start_transfers(a, b, to_b, *registrar, memory);
          detach_and_check(a, to_b);
        }
        if (round % 2 == 0) {
          a.close(to_b);
          require_end({&b, &a}, to_a, link.needs_shared_memory ? errc::peer_lost : errc::closed);
        } else {
          b.close(to_a);
          require_end({&a, &b}, to_b, link.needs_shared_memory ? errc::peer_lost : errc::closed);
        }
        // Late calls must not bring the peer back.
        REQUIRE(a.try_send(to_b, memory) == send_result::full);
        a.close(to_b);
        a.forget(b.self().id);
        b.forget(a.self().id);
      });
    }
}

TEST_CASE("connections that fail or are cancelled leave a link's heap level") {
  for (const driver_entry& link : links()) {
    CAPTURE(link.name);
    node own{{.first_peer_number = first_numbers.back(), .make = link.make}};
    node other{{.make = link.make}};
    worker_address absent = other.address();
    check_level([&](int round) {
      absent.id += 2;
      const int peer = own.connect(absent);
      REQUIRE(own.try_send(peer, numbered_frame(0, 1)) == send_result::full);
      if (round % 2 == 0)
        own.close(peer);
      else
        require_end({&own, &other}, peer, errc::peer_lost);
      own.forget(absent.id);
    });
  }
}

TEST_CASE("attaching and detaching leave cma's heap level") {
  for (const int first : first_numbers) {
    node own{{.make = make_cma_driver}};
    bytes memory(16);
    check_level([&, peer = first](int /*round*/) mutable {
      start_transfers(own, own, ++peer, *memory_of(own).make_registrar(-1), memory);
      detach_and_check(own, peer);
    });
  }
}

TEST_CASE("closing the self link drops its frames and its buffers") {
  node own{{.first_peer_number = first_numbers.back(), .make = make_self_driver}};
  const std::int64_t before = heap_in_use();
  const int peer = own.connect(own.address());
  while (own.try_send(peer, numbered_frame(0, 8000)) != send_result::full) continue;
  own.close(peer);
  CHECK(own.tested().arm());
  if (can_measure_use()) CHECK(heap_in_use() - before < 8000);
}

TEST_CASE("a link without peers sleeps with no timer, and a caller makes a descriptor ready") {
  for (const driver_entry& link : links()) {
    CAPTURE(link.name);
    node server{{.make = link.make}};
    // The second round starts after a peer has come and gone.
    for (int round = 0; round < 2; ++round) {
      const auto is_asleep = [&] { return server.tested().arm() && server.wake_time() == time_point::max(); };
      run_until({&server}, is_asleep);
      node client{{.make = link.make}};
      client.connect(server.address());
      client.turn();
      pollfd wake_up{server.event_fd(), POLLIN, 0};
      REQUIRE(::poll(&wake_up, 1, 10'000) == 1);
      const auto [to_server, to_client] = join(client, server);
      client.close(to_server);
      run_until({&server, &client}, [&, peer = to_client] { return server[peer].closed.has_value(); });
    }
  }
}
