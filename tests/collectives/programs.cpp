// The programs that use collectives, run as a user would.
#include <doctest/doctest.h>
#include <png.h>

#include <array>
#include <cmath>
#include <csignal>
#include <numbers>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

command on_ranks(int ranks, const std::string& program) {
  return {COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks), COMM_BIN_DIR "/" + program};
}

outcome heat(int ranks, int size, int steps, const std::string& path) {
  return run(on_ranks(ranks, "comm-heat") +
             command{"--size", std::to_string(size), "--steps", std::to_string(steps), path});
}

/// The start is sin(pi x) sin(pi y) (1 + sin(9 pi x) sin(6 pi y) / 2), and each of its modes decays by itself.
double analytic(int size, int steps, int column, int row) {
  const double unit = std::numbers::pi / (size + 1);
  const double x = unit * (column + 1);
  const double y = unit * (row + 1);
  // A product of two sines is a difference of cosines, which the cold edge turns into a series of sines.
  const auto coefficient = [](int ripple, int mode) {
    const auto of_cosine = [mode](int k) {
      return (mode + k) % 2 == 0 ? 0 : 4 / std::numbers::pi * mode / (mode * mode - k * k);
    };
    return (of_cosine(ripple - 1) - of_cosine(ripple + 1)) / 2;
  };
  const auto decay = [&](int mode) { return std::exp(-0.2 * steps * unit * unit * mode * mode); };
  const auto rippled = [&](int ripple, double at) {
    double total = 0;
    for (int mode = 1; mode < 60; ++mode) total += coefficient(ripple, mode) * decay(mode) * std::sin(mode * at);
    return total;
  };
  return decay(1) * decay(1) * std::sin(x) * std::sin(y) + 0.5 * rippled(9, x) * rippled(6, y);
}

}  // namespace

TEST_CASE("comm-heat's field is the analytic solution") {
  constexpr int size = 96;
  constexpr int steps = 50;
  const scratch_directory folder;
  const outcome result = heat(3, size, steps, folder / "plate.png");
  INFO(result);
  REQUIRE(result.status == 0);
  const double hottest = std::stod(result.out.substr(result.out.rfind(' ')));

  png_image image{.version = PNG_IMAGE_VERSION};
  REQUIRE(png_image_begin_read_from_file(&image, (folder / "plate.png").c_str()) != 0);
  REQUIRE(PNG_IMAGE_SIZE(image) == 3 * size * size);
  std::vector<std::array<std::uint8_t, 3>> pixels(std::size_t{size} * size);
  REQUIRE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);
  double worst = 0;
  for (int cell = 0; cell < size * size; ++cell) {
    const auto [red, green, blue] = pixels[cell];
    const double shown = hottest * (red + green + blue) / 765;
    worst = std::max(worst, std::abs(shown - analytic(size, steps, cell % size, cell / size)));
  }
  CHECK(worst < 0.003);
}

TEST_CASE("comm-heat draws the same picture on any number of ranks, even more than it has rows") {
  const scratch_directory folder;
  for (const int size : {3, 41}) {
    REQUIRE(heat(1, size, 30, folder / "alone.png").status == 0);
    for (const int ranks : {2, 7}) {
      const outcome result = heat(ranks, size, 30, "-");
      CHECK(result.err == "");
      CHECK((result.out == read_file(folder / "alone.png")));
    }
  }
}

TEST_CASE("comm-heat names an output that it cannot write") {
  const scratch_directory folder;
  const outcome result = heat(2, 8, 1, folder / "nowhere/plate.png");
  INFO(result);
  CHECK(result.status == 1);
  CHECK(contains(result.err, "nowhere/plate.png: No such file or directory"));
  CHECK(run({COMM_BIN_DIR "/comm-heat", "--size", "0", folder / "plate.png"}).status == 2);
}

TEST_CASE("a killed comm-heat leaves the old picture and nothing else") {
  const scratch_directory folder;
  const std::string path = folder.write("plate.png", "old");
  process running{{COMM_BIN_DIR "/comm-heat", "--steps", "1000000000", path}};
  REQUIRE(eventually([&] {
    std::error_code closed;
    for (const auto& fd : std::filesystem::directory_iterator{"/proc/" + std::to_string(running.pid()) + "/fd"})
      if (contains(read_symlink(fd, closed).string(), folder.path().string())) return true;
    return false;
  }));
  running.signal(SIGKILL);
  running.wait();
  CHECK(read_file(path) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator{folder.path()}, {}) == 1);
}

TEST_CASE("comm-bench measures collectives through both APIs") {
  for (const char* test : {"barrier", "allreduce", "bcast"})
    for (const char* api : {"worker", "tag"}) {
      const outcome result = run(on_ranks(3, "comm-bench") + command{test, "--api", api, "--bytes", "64", "--json"});
      INFO(result);
      CHECK(result.status == 0);
      CHECK(contains(result.out, "\"ranks\":3,\"bytes\":64,\"latency_us\":"));
    }
}

}  // namespace comm::test
