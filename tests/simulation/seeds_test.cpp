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

TEST_CASE("seeds that once failed pass") {
  const std::map<std::string, std::vector<std::uint64_t>> faults{
      {"a pipeline's actors held each other for ever", {17, 20, 39}},
      {"a failed rank said goodbye to those who connected late", {237, 260}},
      {"a team whose making failed on some members kept the others waiting", {356}},
      {"collectives that had to wait used up the credit of the one before them", {1023, 1071, 2501, 2662}},
      {"nobody said goodbye on a connection made at the end of the job", {2596, 3222, 3280, 3978}},
      {"a request was lost with a rank that died while it delegated it", {9468}},
      {"a receive whose sender had left in mid-transfer never ended", {13410}},
  };
  for (const auto& fault : faults)
    for (const std::uint64_t seed : fault.second) {
      INFO(fault.first, ": ./dev soak sim --seed ", seed, " --trace");
      CHECK(simulate({seed}).failure == "");
    }
}

TEST_CASE("every collective works on a hundred ranks") {
  CHECK(simulate({.seed = 1, .ranks = 100}).failure == "");
}

}  // namespace
}  // namespace comm::test
