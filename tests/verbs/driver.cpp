// The ofi driver on the real verbs provider, with the devices that checks.sh has set up.
#include <doctest/doctest.h>
#include <malloc.h>
#include <sys/wait.h>

#include <set>

#include "libcomm/os/host.hpp"
#include "tests/net/memory_rig.hpp"
#include "transports/ofi/ofi.hpp"

using namespace comm;
using namespace comm::test;

std::unique_ptr<driver> comm::test::make_tested_driver(const driver_context& context) {
  return make_ofi_driver(context);
}

settings comm::test::tested_settings() {
  return {.ofi_device = "rxe0"};
}

namespace {

constexpr std::size_t size = std::size_t{1} << 20;

std::string device_for(int local_rank, const std::vector<std::string>& interfaces = {}) {
  node mine{{.config = {.interfaces = interfaces}, .single_host = false, .local_rank = local_rank}};
  const std::string details = mine.tested().describe().details;
  REQUIRE(details.starts_with("provider verbs;ofi_rxm, device "));
  return details.substr(details.rfind(' ') + 1);
}

std::size_t pinned_bytes() {
  return 1024 * std::stoul(process_status("self", "VmPin"));
}

/// Two nodes with remote memory, whose connections are all made.
struct rma_pair {
  rma_pair() {
    fetch_offer(both, peers, mapped_pages{8}, mapped_pages{8});
    bytes word(8);
    REQUIRE(put(both, peers.first, expose(b, word, access::writable), 0, word).ok());
  }

  node a{unencrypted()};
  node b{unencrypted()};
  nodes both{&a, &b};
  std::pair<int, int> peers = join(a, b);
  mapped_pages from{size};
  mapped_pages into{size};
};

}  // namespace

TEST_CASE("frames cross with encryption, and frames, gets and puts without") {
  for (const node_options& options : {node_options{}, unencrypted()}) {
    node a{options};
    node b{options};
    exercise(a, b);
    CHECK(a[a.number_of(b.self().id)].fallback.empty());
  }
}

TEST_CASE("ranks spread over the devices of one subnet, within COMM_INTERFACES") {
  CHECK(std::set{device_for(0), device_for(1), device_for(2)} == std::set<std::string>{"rxe0", "rxe2"});
  CHECK(device_for(0, {"nic1"}) == "rxe1");
  CHECK(device_for(1, {"10.98.0.0/24"}) == "rxe1");
}

TEST_CASE_FIXTURE(rma_pair, "buffers stay pinned between messages, and not once they are freed") {
  const std::size_t before = pinned_bytes();
  {
    const mapped_pages source{size};
    const mapped_pages target{size};
    for (int i = 0; i < 3; ++i) {
      fetch_offer(both, peers, source, target);
      CHECK(pinned_bytes() == before + 2 * size);
    }
  }
  run_until(both, [&] { return pinned_bytes() == before; });
}

TEST_CASE_FIXTURE(rma_pair, "the device uses the present pages of a buffer, however they were replaced") {
  for (const auto& [name, replace] : page_replacements()) {
    const std::string which{name};
    INFO(which);
    fetch_offer(both, peers, from, into);
    replace(from);
    fetch_offer(both, peers, from, into);
    replace(into);
    fetch_offer(both, peers, from, into);
  }
}

TEST_CASE_FIXTURE(rma_pair, "heap memory that is freed and allocated again carries the right data") {
  for (std::size_t i = 0; i < 24; ++i) {
    bytes source((std::size_t{40} << 10) << i % 7);
    bytes target(source.size());
    fetch_offer(both, peers, source, target);
    if (i % 3 == 0) ::malloc_trim(0);
  }
}

TEST_CASE_FIXTURE(rma_pair, "a fork leaves the child its memory, and the parent its registrations") {
  bytes source(size);
  fetch_offer(both, peers, source, into);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(std::memcmp(source.data(), into.data(), size) == 0 ? 0 : 1);
  fetch_offer(both, peers, source, into);
  int outcome = -1;
  ::waitpid(child, &outcome, 0);
  CHECK(outcome == 0);
}

TEST_CASE_FIXTURE(rma_pair, "the device refuses a write to a released region, although its guard is made to pass") {
  fetch_offer(both, peers, into, from);
  const remote_key released = expose(b, into, access::writable);
  REQUIRE(put(both, peers.first, released, 0, from).ok());
  const remote_key standing = expose(b, from, access::writable);
  b.regions().release(released);
  bytes other(size, std::byte{7});
  CHECK(put(both, peers.first, {released[0], released[1], standing[2], standing[3]}, 0, other).code() == errc::refused);
  CHECK(std::memcmp(into.data(), from.data(), size) == 0);
  send_numbered(both, peers.first, 1, 8);
  run_until(both, [&] { return !b[peers.second].frames.empty(); });
}

TEST_CASE_FIXTURE(rma_pair, "a get that is given up leaves its buffer alone, and the next one works") {
  bytes region = numbered_frame(1, 32 * size);
  bytes target(region.size());
  memory_of(a).get({1, peers.first, expose(b, region, access::read_only), 0, target});
  run_until(both, [&] { return target.front() != std::byte{}; });
  memory_of(a).give_up(1);
  CHECK(outcome_of({&a}, 1).code() == errc::cancelled);
  std::memset(target.data(), 0, target.size());
  fetch_offer(both, peers, from, into);
  CHECK((target == bytes(target.size())));
}
