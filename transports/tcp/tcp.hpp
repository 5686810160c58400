#pragma once

#include <memory>

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

/// A driver that stands on `tcp` may give this from `admit`. The caller then dials again shortly.
inline constexpr int admit_later = -2;

/// The `tcp` link. Destroying it waits, for at most `shutdown_timeout`, until peers' kernels have what was sent.
std::unique_ptr<driver> make_tcp_driver(const driver_context& context);
driver_entry tcp_driver_entry();

}  // namespace comm::detail
