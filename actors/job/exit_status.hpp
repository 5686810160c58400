#pragma once

namespace comm::detail {

/// If the process exits with status 0, makes that 1. Any other status stays.
void fail_exit_status() noexcept;

}  // namespace comm::detail
