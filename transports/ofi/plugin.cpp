#include "transports/ofi/fabric_driver.hpp"
#include "transports/ofi/ofi.hpp"

namespace comm::detail {

driver* comm_open_ofi(std::uint32_t callers_wire_version, const driver_context& context) {
  if (callers_wire_version != wire_version)
    throw error{errc::version_mismatch, "libcomm-ofi.so belongs to another libcomm (see COMM_PLUGIN_DIR)"};
  return ofi::make_fabric_driver(context).release();
}

}  // namespace comm::detail
