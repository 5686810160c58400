// comm-mandelbrot: a farm whose rows are drawn again elsewhere if a rank dies.
#include <comm/pipeline.hpp>

#include "command_line.hpp"
#include "png.hpp"

namespace {

/// How many steps each point of a row takes to escape; 0 if it never does.
using row = std::vector<std::uint16_t>;

row draw(int y, int size) {
  constexpr std::uint16_t most_steps = 1000;
  row steps(size);
  const double imaginary = 1.5 - 3.0 * (y + 0.5) / size;
  for (int x = 0; x < size; ++x) {
    const double real = -2.25 + 3.0 * (x + 0.5) / size;
    double a = 0;
    double b = 0;
    for (std::uint16_t step = 1; step <= most_steps; ++step) {
      const double next_a = a * a - b * b + real;
      b = 2 * a * b + imaginary;
      a = next_a;
      if (a * a + b * b <= 4) continue;
      steps[x] = step;
      break;
    }
  }
  return steps;
}

class picture {
public:
  picture(const std::string& path, std::size_t size, bool force)
      : file_{path, {.extension = ".png", .force = force}}, size_{size} {
    pixels_.reserve(size * size);
  }

  void operator()(const row& steps) {
    for (const int n : steps) pixels_.push_back({ramp(n * 5), ramp(n * 9), ramp(n * 17)});
  }

  void flush() {
    if (pixels_.size() != size_ * size_) throw std::runtime_error{"stopped before the last row"};
    app::write_png(file_, size_, pixels_);
  }

private:
  /// Up from 0 to 255, and down again.
  static std::uint8_t ramp(int value) { return static_cast<std::uint8_t>(255 - std::abs(value % 510 - 255)); }

  app::output_file file_;
  std::size_t size_;
  std::vector<app::rgb> pixels_;
};

}  // namespace

int main(int argc, char** argv) {
  std::string output;
  int size = 1024;
  bool force = false;
  bool table = false;
  CLI::App program{"Draws the Mandelbrot set. Under comm-run --keep-going, any rank but the first may die.",
                   "comm-mandelbrot"};
  program.add_option("OUTPUT", output, "The PNG file, or - for standard output")->required();
  program.add_option("--size", size, "The width and height in pixels")
      ->check(CLI::Range(1, 16384))
      ->capture_default_str();
  program.add_flag("-f,--force", force, "Replace the file even if it does not end in .png");
  program.add_flag("--table", table, "Print each stage's figures at the end");
  app::parse(program, argc, argv);

  // Rank 0 draws too, so that the job can lose all the others; each loss costs a row one retry at most.
  const auto plan =
      comm::source("rows", [size, y = 0]() mutable { return y < size ? std::optional{y++} : std::nullopt; })
          .map("draw", [size](int y) { return draw(y, size); },
               {.ranks = comm::every_rank, .order = comm::keep_order, .retries = 100})
          .sink("save", comm::factory{[=] {
                  return picture{output, static_cast<std::size_t>(size), force};
                }});
  return comm::run(argc, argv, plan.with({.table = table}));
}
