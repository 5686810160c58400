// What the launcher changes in the surroundings that its ranks inherit.
#pragma once

#include <string>
#include <vector>

namespace comm::detail::launcher {

/// The launcher's own variables, without those by which an outer launcher placed it in a job.
std::vector<std::string> scrubbed_environment();

/// Raises the soft limit as far as a job of `size` may need and the hard limit allows.
void raise_descriptor_limit(int size);

/// Fills closed standard streams with one that is empty and cannot be written, so that no pipe takes their numbers.
void plug_closed_streams();

/// Whether standard output and standard error lead to the same file, pipe or terminal.
bool output_streams_coincide();

}  // namespace comm::detail::launcher
