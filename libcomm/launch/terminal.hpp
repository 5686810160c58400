// Pseudo-terminals, which stand in for the launcher's terminal. The C library buffers by lines, and flushes a prompt
// before it reads, only if the stream is a terminal.
#pragma once

#include <optional>

#include "libcomm/launch/spawn.hpp"

namespace comm::detail::launcher {

/// Ends the input, or pushes an unfinished line, when written to an input terminal.
inline constexpr char end_of_input = '\x04';

/// The rank gets the writer, whose bytes pass unchanged. Gives nothing if the system has no pseudo-terminal to spare.
std::optional<pipe_ends> make_output_terminal();
/// The rank gets the reader. It takes lines that the real terminal has already echoed and edited.
std::optional<pipe_ends> make_input_terminal();

/// Does nothing unless both are terminals.
void copy_window_size(int from, int to) noexcept;

}  // namespace comm::detail::launcher
