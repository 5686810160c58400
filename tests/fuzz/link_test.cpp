// Bad input on the real links, from a peer that is only a driver.
#include <doctest/doctest.h>

#include <comm/worker.hpp>

#include "libcomm/protocol/frames.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/net/node.hpp"
#include "tests/support/process.hpp"
#include "transports/cma/cma.hpp"
#include "transports/shm/ring.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace {

using namespace comm;
using namespace comm::detail;
using comm::fuzz::packed;

TEST_CASE("a worker drops a peer for a malformed frame, and goes on serving another") {
  for (const std::string link : {"shm", "tcp"}) {
    CAPTURE(link);
    const settings config{.transports = {link}, .interfaces = {"lo"}, .log = log_level::off};
    worker server{config};
    worker client{config};
    test::node faulty{{.make = link == "shm" ? make_shm_driver : make_tcp_driver}};
    const auto turn_until = [&](const std::function<bool()>& reached) {
      REQUIRE(test::eventually([&] {
        while (server.progress() + client.progress() + faulty.turn() != 0) continue;
        return reached();
      }));
    };
    const int from_client = client.connect(server.address());
    const int from_faulty = faulty.connect(worker_address::decode(server.address()));
    const auto say = [&](const bytes& frame) {
      turn_until([&] { return faulty.try_send(from_faulty, frame) != send_result::full; });
    };
    const auto hear = [&] {
      request next = server.recv(any_source, 1).start();
      turn_until([&] { return next.ready(); });
      return next.wait().peer;
    };

    say(packed(control_head{.kind = frame_kind::greeting}, faulty.address().encode()));
    say(packed(tag_head{.kind = frame_kind::eager, .tag = 1}, "sound"));
    request doomed = server.recv(hear(), 2).start();
    const request before = client.send(from_client, 1).start();
    const int served = hear();
    say(packed(fragment_head{.size = std::uint64_t{1} << 60}, "x"));
    turn_until([&] { return doomed.ready() && faulty[from_faulty].closed; });
    CHECK(doomed.result().outcome.code() == errc::protocol_error);
    CHECK(doomed.result().outcome.message().find("the limit is") != std::string::npos);
    const request after = client.send(from_client, 1).start();
    CHECK(hear() == served);
  }
}

TEST_CASE("a ring larger than any setting allows is refused") {
  const auto largest = shared_file::create("ring", 4096 + (shm::ring::largest_capacity / 8) * 9);
  CHECK_NOTHROW(shm::ring_reader{descriptor{::dup(largest.fd())}});
  const auto larger = shared_file::create("ring", 4096 + (shm::ring::largest_capacity / 4) * 9);
  CHECK_THROWS_WITH(shm::ring_reader{descriptor{::dup(larger.fd())}}, "its ring has an impossible size");
}

TEST_CASE("cma takes neither a cookie nor a guard of zero for proof") {
  test::node own{{.make = make_cma_driver}};
  remote_memory& memory = *own.tested().as_remote_memory();
  worker_address blank = own.address();
  std::fill(blank.parts[0].data.begin() + 16, blank.parts[0].data.end(), std::byte{});
  CHECK(memory.attach(1, blank).message() == "its address is damaged");
  REQUIRE(memory.attach(0, own.address()).ok());
  bytes target(8);
  bytes source = packed("8 bytes!");
  memory.put({1, 0, {reinterpret_cast<std::uintptr_t>(target.data())}, 0, source});
  own.turn();
  CHECK(own.transfers.at(1).code() == errc::protocol_error);
  CHECK(target == bytes(8));
}

}  // namespace
