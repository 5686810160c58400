#pragma once

#include <cerrno>
#include <cstdio>
#include <iostream>
#include <system_error>

#include <comm/status.hpp>

namespace app {

/// Throws `comm::error` if anything that was printed could not be written.
inline void flush_standard_output() {
  if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw comm::error{comm::errc::system, "cannot write to standard output: " + std::generic_category().message(errno)};
}

}  // namespace app
