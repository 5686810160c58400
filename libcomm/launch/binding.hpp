#pragma once

#include <sched.h>

#include <vector>

namespace comm::detail::launcher {

/// Divides `allowed` into one equal share for each rank: whole cores if there are enough, otherwise hardware threads.
/// Neighbouring ranks get neighbouring cores. Gives no shares if the ranks are to be left unbound.
std::vector<cpu_set_t> share_cpus(const cpu_set_t& allowed, int ranks);

}  // namespace comm::detail::launcher
