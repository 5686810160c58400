#pragma once

#include "libcomm/driver.hpp"

namespace comm::detail::shm {

/// Probes a worker of this host by connecting to its Unix socket. The kernel answers at once.
std::unique_ptr<death_probe> make_probe(worker_id peer);

}  // namespace comm::detail::shm
