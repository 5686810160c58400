// Access logs whose sums are known without reading them, and the command that reads them.
#pragma once

#include <cstdint>

#include "tests/support/process.hpp"

namespace comm::test {

/// Requests and bytes, by the start of a row: its window and its status.
using log_sums = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

struct log_shape {
  std::uint64_t lines = 0;
  std::uint64_t seed = 1;
  /// One line in so many is minutes behind; the others are up to 20 s. 0 for none.
  std::uint64_t late_odds = 0;
};

/// Writes a log with many time zones, IPv6 and quotes. Adds its sums for windows of a minute to `sums`.
void write_log(const std::string& path, const log_shape& shape, log_sums& sums);
/// Adds up the rows of a window and a status.
log_sums sums_in(std::string_view output);

/// Each rank first prints "rank R is PID".
command logstats_on(const command& launch_options, const command& arguments);

}  // namespace comm::test
