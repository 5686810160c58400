// The rig's defaults for cases that choose their own driver.
#include "tests/net/node.hpp"
#include "transports/self/self.hpp"

namespace comm::test {

std::unique_ptr<driver> make_tested_driver(const driver_context& context) {
  return make_self_driver(context);
}

settings tested_settings() {
  return {.ofi_provider = "tcp;ofi_rxm"};
}

}  // namespace comm::test
