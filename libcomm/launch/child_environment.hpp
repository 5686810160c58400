// Prepares the variables, limits and standard streams that ranks inherit.
#pragma once

#include <string>
#include <vector>

#include <comm/status.hpp>

namespace comm::detail::launcher {

/// The launcher's environment, without the job variables that an outer launcher set.
std::vector<std::string> scrubbed_environment();

/// Fails for a `COMM_*` value that every rank would refuse.
status check_settings();

/// Opens /dev/null read-only on each closed standard stream, so that no pipe gets descriptor 0, 1 or 2.
void plug_closed_streams();

/// Whether standard output and standard error lead to the same file, pipe or terminal.
bool output_streams_coincide();

}  // namespace comm::detail::launcher
