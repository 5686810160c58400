#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace bench {

using metrics = std::vector<std::pair<const char*, double>>;

/// One measurement of one message size.
struct result {
  std::string test;
  /// Left out of the JSON if empty.
  std::string api;
  int ranks = 0;
  std::uint64_t bytes = 0;
  metrics values;
};

/// One JSON object on one line, with each metric rounded to `digits` significant digits.
std::string to_json(const result& measured, int digits);

}  // namespace bench
