#include <doctest/doctest.h>

#include <set>

#include "tests/simulation/scenario.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

TEST_CASE("a seed replays exactly, whatever has run before it") {
  constexpr std::uint64_t count = 100;
  std::vector<std::uint64_t> digests;
  for (std::uint64_t seed = 0; seed < count; ++seed) digests.push_back(simulate({seed}).digest);
  for (std::uint64_t seed = count; seed-- > 0;) CHECK_MESSAGE(simulate({seed}).digest == digests[seed], "seed ", seed);
  CHECK(std::set(digests.begin(), digests.end()).size() == count);
}

TEST_CASE("seeds give the same trace in another process") {
  const command words{SOAK_SIM, "--seed", "1", "--seeds", "30", "--trace"};
  const auto first = sorted_lines_of(run(words).out);
  CHECK(first.size() > 1000);
  CHECK((first == sorted_lines_of(run(words).out)));
}

TEST_CASE("every collective works on a hundred ranks") {
  CHECK(simulate({.seed = 1, .ranks = 100}).failure == "");
}

}  // namespace
}  // namespace comm::test
