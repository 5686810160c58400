// A member's gate under comm-run, which itself gives late processes the key and the records.
#pragma once

#include <memory>

#include "libcomm/bootstrap/join_gate.hpp"
#include "libcomm/bootstrap/launcher_link.hpp"

namespace comm::detail {

/// `restartable_ranks` is the job's size under --restart, and otherwise 0. `link` must outlive the gate.
std::unique_ptr<join_gate> make_comm_run_gate(launcher_link& link, int restartable_ranks);

}  // namespace comm::detail
