// Registrars at the end of their own life, their peer's and their driver's.
#include <doctest/doctest.h>

#include "tests/net/memory_rig.hpp"
#include "transports/cma/cma.hpp"
#include "transports/cma/protocol.hpp"
#include "transports/ofi/ofi.hpp"

using namespace comm;
using namespace comm::test;

namespace {

std::vector<driver_entry> memories() {
  std::vector all{cma_driver_entry()};
  if (HAS_OFI_PLUGIN) all.push_back(ofi_driver_entry());
  return all;
}

remote_key expose(memory_registrar& registrar, bytes& memory) {
  const auto key = registrar.expose(memory, access::writable);
  REQUIRE(key.has_value());
  return key.value_or(remote_key{});
}

}  // namespace

TEST_CASE("destroying a registrar withdraws its keys for good, and no others") {
  for (const driver_entry& entry : memories()) {
    CAPTURE(entry.name);
    node a{unencrypted({.make = entry.make})};
    node b{unencrypted({.make = entry.make})};
    const int peer = entry.is_link ? join(a, b).first : 0;
    REQUIRE(memory_of(a).attach(peer, b.address()).ok());
    bytes memory(8);
    bytes data = numbered_frame(1, 8);
    const remote_key kept = expose(b.regions(), memory);
    const remote_key stale = expose(*memory_of(b).make_registrar(-1), memory);
    CHECK(put({&a, &b}, peer, stale, 0, data).code() == errc::withdrawn);
    // This takes over the guard word.
    expose(b.regions(), memory);
    CHECK(put({&a, &b}, peer, stale, 0, data).code() == errc::withdrawn);
    CHECK(memory == bytes(8));
    CHECK(put({&a, &b}, peer, kept, 0, data).ok());
  }
}

TEST_CASE("a registrar can be used after its driver is destroyed") {
  for (const driver_entry& entry : memories()) {
    CAPTURE(entry.name);
    auto own = std::make_unique<node>(unencrypted({.make = entry.make}));
    const auto registrar = memory_of(*own).make_registrar(-1);
    bytes memory(8);
    const remote_key key = expose(*registrar, memory);
    expose(*registrar, memory);
    own.reset();
    registrar->withdraw(key);
    registrar->release(key);
    CHECK(registrar->expose(memory, access::read_only).has_value() == (entry.name == "cma"));
  }
}

TEST_CASE("cma's reclaim sees a writer after detach, and after the driver is destroyed") {
  auto own = std::make_unique<node>(node_options{.make = make_cma_driver});
  cma::status_block writer{.cookie = 7};
  auto process = byte_reader{own->tested().address()}.get<cma::process_address>();
  process.status_block = cma::address_of(&writer);
  process.cookie = writer.cookie;
  worker_address address = own->address();
  std::ranges::copy(bytes_of(process), address.parts.front().data.begin());
  REQUIRE(memory_of(*own).attach(3, address).ok());
  const auto registrar = memory_of(*own).make_registrar(3);
  bytes memory(8);
  const remote_key key = expose(*registrar, memory);

  writer.writing = std::bit_cast<cma::exposure>(key).number;
  memory_of(*own).detach(3);
  CHECK_FALSE(registrar->reclaim(key));
  own.reset();
  CHECK_FALSE(registrar->reclaim(key));
  writer.writing = 0;
  CHECK(registrar->reclaim(key));
}
