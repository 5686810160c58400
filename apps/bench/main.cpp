// comm-bench: measures libcomm through its public API.
#include <map>

#include "bench/programs.hpp"
#include "command_line.hpp"

namespace {

constexpr std::uint64_t kib = 1024;

struct test_kind {
  /// The range of message sizes in a sweep.
  std::uint64_t smallest;
  std::uint64_t largest;
  bool needs_two_ranks;
  bool has_mail_form;
};

const std::map<std::string, test_kind> tests{
    {"latency", {8, 4 * kib* kib, true, true}},
    {"rate", {8, 8 * kib, true, true}},
    {"bandwidth", {kib, 16 * kib* kib, true, true}},
    {"put", {kib, 16 * kib* kib, true, false}},
    {"get", {kib, 16 * kib* kib, true, false}},
    {"handoff", {4 * kib, 16 * kib* kib, true, true}},
    {"exchange", {8, 4 * kib* kib, false, false}},
    {"ring", {8, 8, false, true}},
    {"barrier", {8, 8, false, false}},
    {"allreduce", {8, 16 * kib* kib, false, false}},
    {"bcast", {8, 16 * kib* kib, false, false}},
    {"swap", {8, 4 * kib* kib, true, false}},
    {"jacobi", {2 * kib, 2 * kib, false, false}},
    {"sort", {kib, kib* kib, false, false}},
    {"histogram", {kib * kib, kib* kib, false, true}},
    {"idle", {8, 8, true, true}},
    {"spread", {8, 8, true, true}},
    {"wakeup", {8, 8, true, true}},
    {"footprint", {8, 8, false, true}},
    {"pipeline", {8, 256 * kib, false, true}},
    {"keyed", {8, 8, false, true}},
    {"keys", {8, 8, false, true}},
    {"failover", {8, 8, false, true}},
    {"start", {8, 8, false, true}},
};

const std::set<std::string> tests_with_tasks{"latency", "rate",    "bandwidth", "exchange",
                                             "ring",    "barrier", "allreduce", "bcast"};

}  // namespace

int main(int argc, char** argv) {
  bench::options chosen;
  CLI::App program{"Measures libcomm. Run it under a launcher: comm-run -n 2 comm-bench latency", "comm-bench"};
  program.add_option("test", chosen.test, "What to measure")->required()->check(CLI::IsMember(tests));
  const auto* api = program
                        .add_option("--api", chosen.api,
                                    "worker: tags on a worker that the program turns; tag: operations from an actor; "
                                    "task: the same with co_await; "
                                    "actor: plain CAF sends (the default where the test has that form); "
                                    "batch: the same with a handler of spans, for histogram")
                        ->check(CLI::IsMember({"worker", "tag", "task", "actor", "batch"}));
  program.add_option("--bytes", chosen.sizes, "The message size, such as 8 or 1M; without it, a sweep")
      ->expected(1)
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(std::uint64_t{0}, std::uint64_t{1} << 34).description(""));
  program.add_flag("--json", chosen.json, "One JSON object for each size");
  program.callback([&] {
    if ((chosen.test == "pipeline" || bench::is_keyed(chosen.test)) && chosen.api != "actor")
      throw CLI::ValidationError{chosen.test + " has only the API actor"};
    if (bench::is_keyed(chosen.test) && !chosen.sizes.empty())
      throw CLI::ValidationError{chosen.test + " has only one size"};
    if (chosen.api == "task" && !tests_with_tasks.contains(chosen.test))
      throw CLI::ValidationError{chosen.test + " does not have the API task"};
    if (chosen.test == "histogram") {
      if (chosen.api == "tag") throw CLI::ValidationError{"histogram has the APIs worker, actor and batch"};
      return;
    }
    if (chosen.api == "batch") throw CLI::ValidationError{"only histogram has the API batch"};
    if (bench::is_program(chosen.test)) {
      if (api->count() != 0 && chosen.api != "worker")
        throw CLI::ValidationError{chosen.test + " has only the API worker"};
      chosen.api = "worker";
    }
    if (tests.at(chosen.test).has_mail_form || chosen.api != "actor") return;
    if (api->count() != 0) throw CLI::ValidationError{chosen.test + " has the APIs worker and tag"};
    chosen.api = "tag";
  });
  app::parse(program, argc, argv);

  const test_kind& kind = tests.at(chosen.test);
  chosen.needs_two_ranks = kind.needs_two_ranks;
  if (chosen.sizes.empty())
    for (std::uint64_t size = kind.smallest; size <= kind.largest; size *= 2) chosen.sizes.push_back(size);
  if (chosen.test == "pipeline") return bench::run_pipeline(chosen);
  if (bench::is_keyed(chosen.test)) return bench::run_keyed(chosen);
  if (chosen.test == "histogram" && chosen.api != "worker") return bench::run_mail_histogram(chosen);
  return chosen.api == "worker" || bench::is_survey(chosen.test) ? bench::run_on_worker(chosen)
                                                                 : bench::run_in_actors(chosen);
}
