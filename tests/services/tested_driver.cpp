// The rig that makes hosts also has nodes, which these tests do not use, and wants to know their driver.
#include "tests/net/node.hpp"
#include "transports/tcp/tcp.hpp"

namespace comm::test {

settings tested_settings() {
  return {};
}

std::unique_ptr<driver> make_tested_driver(const driver_context& context) {
  return make_tcp_driver(context);
}

}  // namespace comm::test
