#pragma once

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// The link from a worker to itself.
std::unique_ptr<driver> make_self_driver(const driver_context& context);
driver_entry self_driver_entry();

}  // namespace comm::detail
