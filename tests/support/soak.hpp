// Programs that try one seed after another, for as long as they are asked to.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace comm::test {

struct soak_case {
  std::uint64_t seed = 0;
  /// 0 leaves it to the seed.
  int ranks = 0;
  /// Prints all that happens.
  bool traces = false;
};

struct soak_result {
  /// Empty if all was well.
  std::string failure;
  /// Equal for runs that went alike.
  std::uint64_t digest = 0;
  /// They are summed and printed at the end.
  std::map<std::string, std::uint64_t> counts;
};

/// All of `main`. A failure, a crash and a seed that never ends each print the `./dev soak KIND` that replays it.
int soak_main(int argc, char** argv, const std::string& kind, const std::string& description,
              const std::function<soak_result(const soak_case&)>& try_seed);

}  // namespace comm::test
