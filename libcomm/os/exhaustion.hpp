// Running out of memory, threads or descriptors where no system call says so.
#pragma once

#include <exception>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// `errc::exhausted` with the resource's name if that is what was thrown, and else `otherwise` with its own text.
status status_of(const std::exception& problem, errc otherwise);

/// If a resource has run out, names it on standard error and ends the process with status 1, unwinding nothing.
void exit_if_exhausted(const std::exception& problem) noexcept;

/// From now on the process ends in that way, and not by SIGABRT, when such an exception has no handler. Any other
/// goes to the terminate handler that was there before.
void exit_on_uncaught_exhaustion();

/// Holds a place in the table of descriptors, for a listener that must still hear a caller when the table is full.
/// Empty if it is full now.
descriptor reserve_descriptor() noexcept;

}  // namespace comm::detail
