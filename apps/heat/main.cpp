// comm-heat: heat spreads over a plate. Each rank has a strip of it, and trades edge rows with its neighbours.
#include <comm/actors.hpp>

#include "command_line.hpp"
#include "heat/plate.hpp"
#include "png.hpp"
#include "standard_output.hpp"

namespace {

enum tag : std::uint64_t { upwards, downwards };

struct options {
  int size = 512;
  int steps = 1000;
  std::string path;
  bool force = false;
};

comm::task<> exchange_halo(const comm::team& team, heat::strip& own) {
  std::vector<comm::operation<comm::done>> transfers;
  if (team.rank() > 0) {
    transfers.push_back(team.recv(team.prev(), downwards, own.row(0)));
    transfers.push_back(team.send(team.prev(), upwards, own.row(1)));
  }
  if (team.rank() < team.size() - 1) {
    transfers.push_back(team.recv(team.next(), upwards, own.row(own.rows() + 1)));
    transfers.push_back(team.send(team.next(), downwards, own.row(own.rows())));
  }
  co_await comm::all(transfers);
}

/// From black through red and yellow to white.
app::rgb glow(double warmth) {
  const auto channel = [level = 765 * warmth](double from) {
    return static_cast<std::uint8_t>(std::lround(std::clamp(level - from, 0.0, 255.0)));
  };
  return {channel(0), channel(255), channel(510)};
}

/// Gives the highest temperature.
comm::task<double> simulate(const comm::team& team, std::size_t size, std::size_t steps,
                            std::optional<app::output_file>& output) {
  const auto first_row = [&](int rank) { return size * rank / team.size(); };
  heat::strip own{size, first_row(team.rank()), first_row(team.rank() + 1) - first_row(team.rank())};
  for (std::size_t step = 0; step < steps; ++step) {
    co_await exchange_halo(team, own);
    own.diffuse();
  }

  // The hottest cell anywhere is white. Unlike a sum, a maximum does not depend on how the plate is cut.
  const double hottest = co_await team.allreduce(own.hottest(), comm::max);
  std::vector<app::rgb> pixels;
  for (const double cell : own.cells()) pixels.push_back(glow(hottest > 0 ? cell / hottest : 0));

  comm::counts shares;
  for (int rank = 0; rank < team.size(); ++rank) shares.push_back((first_row(rank + 1) - first_row(rank)) * size);
  std::vector<app::rgb> picture(output ? size * size : 0);
  co_await team.gather(pixels, picture, shares, 0);
  if (output) app::write_png(*output, size, picture);
  co_return hottest;
}

comm::task<> root(comm::team world, options chosen, bool* has_failed) {
  std::optional<app::output_file> output;
  try {
    if (world.rank() == 0) output.emplace(chosen.path, app::output_options{.extension = ".png", .force = chosen.force});
  } catch (const comm::error& problem) {
    std::cerr << "comm-heat: " << problem.what() << '\n';
    *has_failed = true;
  }
  // The others leave in silence, so that a bad path gives one message.
  const bool is_open = co_await world.broadcast(output.has_value(), 0);
  if (!is_open) co_return;

  // Every strip needs a row, so ranks beyond the rows sit out.
  const comm::team busy = co_await world.split(world.rank() < chosen.size ? 0 : -1, world.rank());
  if (!busy) co_return;
  const double hottest = co_await simulate(busy, chosen.size, chosen.steps, output);
  if (output && !output->is_standard_output())
    std::cout << "after " << chosen.steps << " steps the hottest cell is at " << hottest << '\n';
  app::flush_standard_output();
}

}  // namespace

int main(int argc, char** argv) {
  options chosen;
  CLI::App program{"Lets heat spread over a plate with a cold edge, and draws the result.", "comm-heat"};
  program.add_option("--size", chosen.size, "Cells along each side")
      ->check(CLI::Range(1, 16384))
      ->capture_default_str();
  program.add_option("--steps", chosen.steps, "Steps of time")
      ->check(CLI::Range(0, 1'000'000'000))
      ->capture_default_str();
  program.add_option("output", chosen.path, "The PNG file, or - for standard output")->required();
  program.add_flag("-f,--force", chosen.force, "Replace the file even if it does not end in .png");
  app::parse(program, argc, argv);

  bool has_failed = false;
  const int code = comm::run(argc, argv, root, chosen, &has_failed);
  return has_failed ? 1 : code;
}
