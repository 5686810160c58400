// comm-bfs: a breadth-first search with one message for each edge.
#include <iomanip>

#include "bfs/search.hpp"
#include "command_line.hpp"
#include "failure.hpp"
#include "standard_output.hpp"

namespace {

void report(const bfs::graph& edges, const bfs::result& found, bool checks) {
  if (checks && found.levels != bfs::search_alone(edges))
    throw comm::error{comm::errc::mismatch, "the result differs from that of a search on one thread"};
  std::uint64_t reached = 0;
  for (std::size_t distance = 0; distance < found.levels.size(); ++distance) {
    std::cout << "distance " << distance << ": " << found.levels[distance].count << '\n';
    reached += found.levels[distance].count;
  }
  std::cout << "reached " << reached << " of " << edges.vertices << " vertices"
            << (checks ? ", as does a search on one thread\n" : "\n");
  app::flush_standard_output();
  std::cerr << reached * edges.degree << " messages in " << std::setprecision(3) << found.took.count() << " s\n";
}

}  // namespace

int main(int argc, char** argv) {
  bfs::graph edges;
  bool skips_check = false;
  CLI::App program{"Searches a random graph from vertex 0, with one message for each edge, and checks the answer.",
                   "comm-bfs"};
  program.add_option("--vertices", edges.vertices, "The size of the graph")
      ->check(CLI::Range(1, 1'000'000'000))
      ->capture_default_str();
  program.add_option("--degree", edges.degree, "Edges out of each vertex")
      ->check(CLI::Range(0, 1000))
      ->capture_default_str();
  program.add_option("--seed", edges.seed, "Another gives another graph")->capture_default_str();
  program.add_flag("--no-check", skips_check, "Do not search again on one thread");
  app::parse(program, argc, argv);

  std::optional<bfs::result> found;
  const int code = bfs::search_on_ranks(edges, found);
  try {
    if (code == 0 && found) report(edges, *found, !skips_check);
    return code;
  } catch (...) {
    std::cerr << "comm-bfs: " << app::failure_of(std::current_exception()).message() << '\n';
    return 1;
  }
}
