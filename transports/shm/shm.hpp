#pragma once

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// The link within a host: a ring in shared memory for each direction, made on first use.
std::unique_ptr<driver> make_shm_driver(const driver_context& context);
driver_entry shm_driver_entry();

}  // namespace comm::detail
