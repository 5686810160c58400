#include "logstats/arguments.hpp"

#include "command_line.hpp"

namespace logstats {
namespace {

/// Up to a year, as a whole number of `Unit`s.
template <class Unit>
void add_time(CLI::App& program, const std::string& name, Unit& time, int least, const std::string& help) {
  using namespace std::chrono;
  std::map<std::string, double> units{{"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  const auto set = [&time, name, least](double given) {
    const duration<double> wanted{given};
    if (!(wanted >= Unit{least} && wanted <= days{366}) || abs(round<Unit>(wanted) - wanted) > 1us)
      throw CLI::ValidationError{name + " takes whole " + (Unit::period::den == 1 ? "seconds" : "milliseconds") +
                                 ", from " + std::to_string(least) + " up to a year"};
    time = round<Unit>(wanted);
  };
  program.add_option_function<double>(name, set, help)
      ->transform(CLI::AsNumberWithUnit{units, CLI::AsNumberWithUnit::DEFAULT, "ms|s|min|h|d"})
      ->default_str(std::to_string(duration_cast<seconds>(time).count()) + 's');
}

}  // namespace

arguments arguments::read(int argc, char** argv) {
  arguments given;
  CLI::App program{
      "Sums web servers' access logs by time window and status. Each row has a window's start in UTC, a "
      "status, its requests and its bytes.",
      "comm-logstats"};
  program.add_option("LOG", given.logs, "In the Common or the Combined Log Format; - for standard input")->required();
  program.add_option("-o,--output", given.output, "The file for the rows; - for standard output")
      ->required()
      ->check(check_is_no_log);
  add_time(program, "--window", given.window, 1, "The length of a window");
  add_time(program, "--lateness", given.lateness, 0, "A line further behind the newest of its log adds another row");
  program.add_option("--state", given.state, "A directory with which a killed job resumes")
      ->check([](const std::string& path) { return path.empty() ? "it needs a directory" : ""; });
  add_time(program, "--checkpoint-every", given.checkpoint_every, 0, "0 for none, unless there is --state");
  program.add_flag("--table", given.table, "Print each stage's figures at the end");
  app::parse(program, argc, argv);
  return given;
}

}  // namespace logstats
