#pragma once

#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::detail::tcp {

/// Probes a worker by connecting to its addresses. Null if none of them is worth trying.
///
/// An address of another host may lead to a third machine, whose refusal means nothing. So the worker counts as dead
/// only if no address accepts, and all of the likeliest refuse: those in this host's subnets, or else all with a route.
std::unique_ptr<death_probe> make_probe(const process_name& self, const interfaces& local,
                                        const listen_addresses& theirs);

}  // namespace comm::detail::tcp
