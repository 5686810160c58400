#pragma once

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// Remote memory within a host, by Linux's cross-memory attach: one copy, made by the side that asks.
std::unique_ptr<driver> make_cma_driver(const driver_context& context);
driver_entry cma_driver_entry();

}  // namespace comm::detail
