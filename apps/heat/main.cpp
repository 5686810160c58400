// comm-heat: heat spreads over a plate. Each rank has a strip of it, and trades edge rows with its neighbours.
#include <comm/job.hpp>
#include <comm/report.hpp>

#include "command_line.hpp"
#include "failure.hpp"
#include "heat/plate.hpp"
#include "png.hpp"
#include "standard_output.hpp"

namespace {

enum tag : std::uint64_t { upwards, downwards };

void exchange_halo(const comm::team& team, heat::strip& own) {
  std::vector<comm::request> pending;
  if (team.rank() > 0) {
    pending.push_back(team.recv(team.prev(), downwards, own.row(0)).start());
    pending.push_back(team.send(team.prev(), upwards, own.row(1)).start());
  }
  if (team.rank() < team.size() - 1) {
    pending.push_back(team.recv(team.next(), upwards, own.row(own.rows() + 1)).start());
    pending.push_back(team.send(team.next(), downwards, own.row(own.rows())).start());
  }
  comm::wait_all(pending);
}

/// From black through red and yellow to white.
app::rgb glow(double warmth) {
  const auto channel = [level = 765 * warmth](double from) {
    return static_cast<std::uint8_t>(std::lround(std::clamp(level - from, 0.0, 255.0)));
  };
  return {channel(0), channel(255), channel(510)};
}

/// Opens the file on rank 0, and tells all ranks whether that worked. A bad path thus gives one message.
bool open_output(const comm::team& team, const std::string& path, bool force, std::optional<app::output_file>& output) {
  try {
    if (team.rank() == 0) output.emplace(path, app::output_options{.extension = ".png", .force = force});
  } catch (const comm::error& problem) {
    std::cerr << "comm-heat: " << problem.what() << '\n';
  }
  int opened = output ? 1 : 0;
  team.broadcast(std::span{&opened, 1}, 0).start().wait();
  return opened != 0;
}

/// Gives the highest temperature.
double simulate(const comm::team& team, std::size_t size, std::size_t steps, std::optional<app::output_file>& output) {
  const auto first_row = [&](int rank) { return size * rank / team.size(); };
  heat::strip own{size, first_row(team.rank()), first_row(team.rank() + 1) - first_row(team.rank())};
  for (std::size_t step = 0; step < steps; ++step) {
    exchange_halo(team, own);
    own.diffuse();
  }

  // The hottest cell anywhere is white. Unlike a sum, a maximum does not depend on how the plate is cut.
  double hottest = own.hottest();
  team.allreduce(std::span{&hottest, 1}, comm::max).start().wait();
  std::vector<app::rgb> pixels;
  for (const double cell : own.cells()) pixels.push_back(glow(hottest > 0 ? cell / hottest : 0));

  comm::counts shares;
  for (int rank = 0; rank < team.size(); ++rank) shares.push_back((first_row(rank + 1) - first_row(rank)) * size);
  std::vector<app::rgb> picture(output ? size * size : 0);
  team.gather(pixels, picture, shares, 0).start().wait();
  if (output) app::write_png(*output, size, picture);
  return hottest;
}

}  // namespace

int main(int argc, char** argv) {
  int size = 512;
  int steps = 1000;
  std::string path;
  bool force = false;
  CLI::App program{"Lets heat spread over a plate with a cold edge, and draws the result.", "comm-heat"};
  program.add_option("--size", size, "Cells along each side")->check(CLI::Range(1, 16384))->capture_default_str();
  program.add_option("--steps", steps, "Steps of time")->check(CLI::Range(0, 1'000'000'000))->capture_default_str();
  program.add_option("output", path, "The PNG file, or - for standard output")->required();
  program.add_flag("-f,--force", force, "Replace the file even if it does not end in .png");
  app::parse(program, argc, argv);

  try {
    comm::job job{argc, argv};
    const int rank = job.team().rank();
    std::optional<app::output_file> output;
    if (!open_output(job.team(), path, force, output)) return job.finish().ok() && rank != 0 ? 0 : 1;
    // Every strip needs a row, so ranks beyond the rows sit out.
    comm::team busy;
    job.team().split(rank < size ? 0 : -1, rank, busy).start().wait();
    const double hottest = busy ? simulate(busy, size, steps, output) : 0;
    if (output && !output->is_standard_output())
      std::cout << "after " << steps << " steps the hottest cell is at " << hottest << '\n';
    app::flush_standard_output();
    return job.finish().ok() ? 0 : 1;
  } catch (...) {
    comm::report_once("comm-heat: " + app::failure_of(std::current_exception()).message());
    return 1;
  }
}
