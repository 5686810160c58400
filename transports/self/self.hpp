#pragma once

#include "libcomm/driver.hpp"

namespace comm::detail {

/// The link from a worker to itself.
std::unique_ptr<driver> make_self_driver(const driver_context& context);

}  // namespace comm::detail
