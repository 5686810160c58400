// What the services tell the supervisor of their rank.
#pragma once

#include "actors/membership/rank_orders.hpp"

namespace comm::detail {

namespace msg {

/// The root has its deadline from now on.
struct stop_was_requested {};

/// This rank has begun to abort the job, or has heard of that. The launcher is told, and the rank's outcome is that
/// failure.
struct abort_begun {
  status reason;
  abort_role role;
};

}  // namespace msg

using job_events = protocol_of<msg::stop_was_requested, msg::abort_begun, msg::fail_rank>;

}  // namespace comm::detail
