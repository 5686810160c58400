#pragma once

#include <memory>

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// The `tcp` link. Destroying it waits, for at most `shutdown_timeout`, until peers' kernels have what was sent.
std::unique_ptr<driver> make_tcp_driver(const driver_context& context);
driver_entry tcp_driver_entry();

}  // namespace comm::detail
