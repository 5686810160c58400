#pragma once

#include "libcomm/driver.hpp"

namespace comm::detail::ofi {

std::unique_ptr<driver> make_fabric_driver(const driver_context& context);

}  // namespace comm::detail::ofi
