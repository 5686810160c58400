// The ways to start that `make_bootstrap` chooses among. Each throws `comm::error`.
#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"

namespace comm::detail {

/// Null in a process that only inherited a rank's variables.
std::unique_ptr<bootstrap> join_comm_run(const settings& config, std::string_view invitation_text);

}  // namespace comm::detail
