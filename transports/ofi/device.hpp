// Which provider and NIC a worker uses.
#pragma once

#include <rdma/fabric.h>

#include "libcomm/driver.hpp"

namespace comm::detail::ofi {

struct info_deleter {
  void operator()(fi_info* info) const noexcept { ::fi_freeinfo(info); }
};

using owned_info = std::unique_ptr<fi_info, info_deleter>;

/// Whether the user has named the transport or a provider. If not, tcp takes over wherever the fabric fails.
bool is_asked_for(const settings& config);

/// Throws if nothing here fits the settings.
owned_info choose_device(const driver_context& context);

}  // namespace comm::detail::ofi
