// Loads the `ofi` driver. Loading libfabric is slow, so the driver itself is a plug-in.
#pragma once

#include <memory>

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// Whether the kernel shows an InfiniBand, RoCE, EFA or Slingshot device. Loads nothing.
bool fabric_hardware_present();

/// The `ofi` link and remote memory. Throws `comm::error` without the plug-in or a fitting provider. Destroying it
/// waits, for at most `shutdown_timeout`, until the provider has sent what was accepted.
std::unique_ptr<driver> make_ofi_driver(const driver_context& context);
driver_entry ofi_driver_entry();

/// The plug-in's entry. The caller owns the result.
extern "C" driver* comm_open_ofi(std::uint32_t callers_wire_version, const driver_context& context);

}  // namespace comm::detail
