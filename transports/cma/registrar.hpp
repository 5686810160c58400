#pragma once

#include "libcomm/driver.hpp"
#include "transports/cma/protocol.hpp"

namespace comm::detail::cma {

/// `writer` is the process that `reclaim` asks. Without one, `reclaim` gives false.
std::unique_ptr<memory_registrar> make_registrar(const std::optional<process_address>& writer);

}  // namespace comm::detail::cma
