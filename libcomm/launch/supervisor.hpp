// The supervisor starts the ranks, checks how each one exits, restarts it or ends the job.
#pragma once

#include <comm/launch.hpp>

namespace comm::detail::launcher {

/// Runs a checked plan of `size` ranks to its end, and gives the launcher's exit status.
int supervise(const launch_plan& plan, int size);

}  // namespace comm::detail::launcher
