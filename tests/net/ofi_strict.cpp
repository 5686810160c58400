// The ofi driver under the rules of the providers that need hardware.
#include "tests/net/ofi_strict.hpp"

#include "libcomm/units.hpp"
#include "transports/ofi/fabric_driver.hpp"
#include "transports/ofi/fabric_endpoint.hpp"

using namespace comm;
using namespace comm::test;

std::unique_ptr<driver> comm::test::make_tested_driver(const driver_context& context) {
  return ofi::make_fabric_driver(context);
}

settings comm::test::tested_settings() {
  return {.ofi_provider = "tcp;ofi_rxm"};
}

void comm::test::under(const strict_rules& rules, const node_options& options,
                       const std::function<void(node&, node&)>& body) {
  layer() = {rules};
  {
    node a{options};
    node b{options};
    body(a, b);
  }
  CHECK(joined(layer().findings.violations, "; ") == "");
  CHECK(layer().findings.open_objects == 0);
}

namespace {

void exercise_under(const strict_rules& rules, const node_options& options = {}) {
  under(rules, unencrypted(options), exercise);
  CHECK_FALSE(layer().findings.rma_buffers.empty());
  under(rules, options, exercise);
}

}  // namespace

TEST_CASE("it honours the modes of verbs, where a write completes before it lands") {
  exercise_under(verbs(), unasked());
}

TEST_CASE("it honours the modes of EFA, which takes contexts, keeps no order and may have no descriptor") {
  exercise_under({.mr_mode = verbs_modes, .key_size = 4, .uses_context = true, .has_wait_fd = false, .reorders = true});
  exercise_under({.mr_mode = verbs_modes & ~FI_MR_LOCAL, .key_size = 4});
}

TEST_CASE("it honours the modes of Slingshot, with either kind of key") {
  exercise_under({.mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED, .key_size = 4});
  exercise_under({.mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY});
}

TEST_CASE("it honours all modes at once while the provider keeps refusing operations") {
  exercise_under({.mr_mode = verbs_modes | FI_MR_ENDPOINT, .uses_context = true, .reorders = true, .refuses_every = 3});
}

TEST_CASE("when memory cannot be registered, frames are left to carry the data") {
  under({.mr_mode = verbs_modes}, unencrypted(), [](node& a, node& b) {
    const int peer = join(a, b).first;
    layer().rules.registration_limit = 4096;
    bytes region(4096);
    CHECK_FALSE(b.regions().expose(region, access::read_only).has_value());
    const status outcome = get({&a, &b}, peer, expose(b, std::span{region}.first(8), access::read_only), 0, {});
    CHECK(outcome.code() == errc::refused);
    CHECK(outcome.message().find("ulimit -l") != std::string::npos);
    send_numbered({&a, &b}, peer, 100, 8);
  });
}

TEST_CASE("a get fails if its memory is withdrawn after the last byte was read, or halfway") {
  for (const std::size_t size : {std::size_t{100}, std::size_t{8} << 20})
    under({.mr_mode = verbs_modes}, unencrypted(), [&](node& a, node& b) {
      const int peer = join(a, b).first;
      bytes region = numbered_frame(1, size);
      bytes into(size);
      const remote_key key = expose(b, region, access::read_only);
      memory_of(a).get({1, peer, key, 0, into});
      run_until({&b, &a}, [&] { return into.front() == region.front(); });
      b.regions().withdraw(key);
      CHECK(outcome_of({&a, &b}, 1).code() == errc::withdrawn);
    });
}

TEST_CASE("shutdown with transfers and exposures outstanding releases everything in order") {
  bytes region(std::size_t{8} << 20);
  bytes into(region.size());
  for (const int modes : {verbs_modes, verbs_modes | FI_MR_ENDPOINT})
    under({.mr_mode = modes}, unencrypted(), [&](node& a, node& b) {
      memory_of(a).get({1, join(a, b).first, expose(b, region, access::read_only), 0, into});
      run_until({&a, &b}, [] { return layer().findings.rma_buffers.size() > 1; });
    });
}

TEST_CASE("the layer itself notices a missing descriptor") {
  layer() = {{.mr_mode = verbs_modes}};
  const auto misbehave = [](const driver_context& context) {
    ofi::fabric network{context};
    ofi::fabric_endpoint port{network, context.host};
    const ofi::block room = port.allocate(64, FI_RECV);
    fi_context2 operation{};
    ::fi_recv(port.use(), room.memory.data(), 64, nullptr, FI_ADDR_UNSPEC, &operation);
    port.stop();
    return std::unique_ptr<driver>{};
  };
  const node careless{{.make = misbehave}};
  CHECK(joined(layer().findings.violations, "; ") == "a local buffer without its descriptor");
}
