// The fuzz targets without the fuzzer. A fault in one aborts the program.
#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/fuzz/target.hpp"

namespace {

using namespace comm::fuzz;

TEST_CASE("each target accepts its seeds, and survives the same with bytes changed") {
  constexpr std::size_t changes_per_target = 200;
  for (const target* each : all_targets) {
    CAPTURE(each->name);
    const std::vector<bytes> seeds = each->seeds();
    for (std::size_t number = 0; number < seeds.size(); ++number) {
      CAPTURE(number);
      CHECK(each->run(seeds[number]));
    }
    std::mt19937 random;
    std::size_t refused = 0;
    for (std::size_t change = 0; change < changes_per_target; ++change) {
      CAPTURE(change);
      bytes input = seeds[change % seeds.size()];
      for (int i = 0; i < 3; ++i) input[random() % input.size()] = static_cast<std::byte>(random());
      refused += each->run(input) ? 0 : 1;
    }
    CHECK(refused > 0);
  }
}

TEST_CASE("a type that is a sequence of itself is refused a million deep") {
  // The codec's second form starts with one, and each level is a count of 1.
  const std::vector<std::uint64_t> levels(1 << 20, 1);
  CHECK_FALSE(codec_target.run(packed(std::uint8_t{1}, std::as_bytes(std::span{levels}))));
}

TEST_CASE("a count must be whole, and a fraction of a unit is exact") {
  comm::settings config;
  CHECK(config.set("COMM_THREADS", "0.5").code() == comm::errc::invalid_argument);
  CHECK(config.set("COMM_START_TIMEOUT", "1.001s").ok());
  CHECK(config.start_timeout == std::chrono::milliseconds{1001});
}

TEST_CASE("the inputs that once found a fault find none") {
  std::size_t replayed = 0;
  for (const auto& file : std::filesystem::directory_iterator{KEPT_FOLDER}) {
    const std::string name = file.path().filename();
    CAPTURE(name);
    const auto* owner = std::ranges::find(all_targets, name.substr(0, name.find('-')), &target::name);
    REQUIRE(owner != all_targets.end());
    std::ifstream stream{file.path(), std::ios::binary};
    (*owner)->run(packed(std::string{std::istreambuf_iterator<char>{stream}, {}}));
    ++replayed;
  }
  CHECK(replayed > 0);
}

}  // namespace
