// Handles exhaustion of memory, threads or descriptors that arrives as an exception.
#pragma once

#include <exception>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// Gives `errc::exhausted` and names the resource if `problem` reports exhaustion. Otherwise gives the code `otherwise`
/// with the exception's text.
status status_of(const std::exception& problem, errc otherwise);

/// If `problem` reports exhaustion, prints it to standard error and exits with status 1, without unwinding.
void exit_if_exhausted(const std::exception& problem) noexcept;

/// Installs a terminate handler that calls `exit_if_exhausted` for an uncaught exception. Other exceptions go to the
/// previous handler.
void exit_on_uncaught_exhaustion();

/// Opens a spare descriptor, which a listener closes to accept a connection when the descriptor table is full. Empty if
/// the table is already full.
descriptor reserve_descriptor() noexcept;

}  // namespace comm::detail
