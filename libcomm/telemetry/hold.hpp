// COMM_HOLD: one rank waits for a debugger, and the others wait for it.
#pragma once

#include <comm/settings.hpp>

#include "libcomm/bootstrap/bootstrap.hpp"

namespace comm::detail {

/// If a rank is to be held, raises the job's timeouts so that none expires.
settings with_deadlines_for_hold(settings config);

/// Whether this is the rank to hold. Throws `comm::error` if the job has no such rank.
bool is_held(const settings& config, const placement& where);

/// Prints the pid, and returns once a debugger has attached and resumed the process.
void wait_for_debugger(int rank);

}  // namespace comm::detail
