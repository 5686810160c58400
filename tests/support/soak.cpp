#include "tests/support/soak.hpp"

#include <unistd.h>

#include <csignal>
#include <random>

#include "apps/command_line.hpp"
#include "libcomm/units.hpp"

namespace comm::test {
namespace {

using std::chrono::steady_clock;

constexpr unsigned seconds_per_seed = 240;
constexpr std::uint64_t most_failures = 20;

/// Made beforehand, because a signal handler cannot.
std::string last_words;

void say_last_words(int number) {
  static_cast<void>(!::write(STDERR_FILENO, last_words.data(), last_words.size()));
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

int soak_main(int argc, char** argv, const std::string& kind, const std::string& description,
              const std::function<soak_result(const soak_case&)>& try_seed) {
  soak_case next{std::random_device{}()};
  std::string time = "1min";
  std::uint64_t seeds = 0;
  CLI::App program{description, "soak-" + kind};
  auto* for_time = program.add_option("--for", time, "How long to go on, such as 90s, 10min or 2h (default: 1min)")
                       ->check([](const std::string& text) {
                         return detail::parse_duration(text) ? "" : "it needs a unit, as in 90s, 10min or 2h";
                       });
  program.add_option("--seeds", seeds, "How many seeds to try")->check(CLI::PositiveNumber)->excludes(for_time);
  const auto* first =
      program.add_option("--seed", next.seed, "The first seed (default: a random one); alone, the only");
  program.add_option("--ranks", next.ranks, "The size of every job")->check(CLI::Range(1, 65536));
  program.add_flag("--trace", next.traces, "Print all that happens");
  app::parse(program, argc, argv);
  if (first->count() != 0 && for_time->count() == 0 && seeds == 0) seeds = 1;

  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int number : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGALRM}) std::signal(number, say_last_words);
  const auto start = steady_clock::now();
  const auto deadline = start + *detail::parse_duration(time);
  const std::uint64_t first_seed = next.seed;
  std::uint64_t failures = 0;
  std::map<std::string, std::uint64_t> counts;
  do {
    const std::string seed = std::to_string(next.seed);
    const std::string replay = "\n  replay: ./dev soak " + kind + " --seed " + seed +
                               (next.ranks != 0 ? " --ranks " + std::to_string(next.ranks) : "") + " --trace\n";
    last_words = "seed " + seed + " crashed or never ended" + replay;
    ::alarm(seconds_per_seed);
    soak_result result;
    try {
      result = try_seed(next);
    } catch (const std::exception& problem) {
      result.failure = problem.what();
    }
    for (const auto& [name, count] : result.counts) counts[name] += count;
    if (!result.failure.empty()) {
      ++failures;
      std::cout << "seed " << seed << " failed: " << result.failure << replay;
    }
    ++next.seed;
  } while (failures < most_failures && (seeds != 0 ? next.seed - first_seed < seeds : steady_clock::now() < deadline));
  ::alarm(0);

  std::cout << next.seed - first_seed << " seeds from " << first_seed << ", " << failures << " failed";
  for (const auto& [name, count] : counts) std::cout << ", " << count << ' ' << name;
  std::cout << '\n';
  std::cerr << "in " << std::chrono::duration<double>(steady_clock::now() - start).count() << " s\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace comm::test
