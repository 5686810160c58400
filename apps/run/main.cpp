// comm-run: starts the ranks of a job on this host.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <iostream>

#include <comm/launch.hpp>
#include <comm/status.hpp>

namespace {

using words = std::vector<std::string>;

constexpr int usage_error = 2;

class usage_formatter : public CLI::Formatter {
public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: comm-run -n N [OPTIONS] PROGRAM [ARG...] [: -n N PROGRAM [ARG...]]...\n";
  }
};

/// A number without a unit is seconds, as for timeout(1).
std::chrono::nanoseconds timeout_from(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  auto time = comm::parse_time(text);
  if (*end == '\0' && seconds > 0 && seconds <= 1e9)
    time = std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>{seconds});
  if (time && time->count() > 0) return *time;
  throw CLI::ValidationError{"--timeout",
                             "expected a time above 0, such as 500ms, 30s, 10min or 2h, not \"" + text + '"'};
}

std::string check_ranks(const std::string& text) {
  const bool plain = !text.empty() && text.size() < 8 && text.find_first_not_of("0123456789") == std::string::npos;
  return plain && text[0] != '0' ? "" : "expected a number of ranks from 1 up, not \"" + text + '"';
}

int restarts_from(const std::string& text) {
  if (!text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos)
    return std::stoi(text);
  throw CLI::ValidationError{"--restart", "expected a number of restarts from 0 to 999999999, not \"" + text + '"'};
}

void declare_options(CLI::App& app, comm::launch_plan& plan) {
  app.formatter(std::make_shared<usage_formatter>());
  app.prefix_command();
  app.set_version_flag("--version", "comm-run " + std::string{comm::version()});
  app.add_option_function<int>(
         "-n", [&](int ranks) { plan.programs.back().ranks = ranks; }, "Ranks of the program that follows; also -np")
      ->type_name("N")
      ->check(check_ranks);
  app.add_option_function<std::string>(
         "--bind", [&](const std::string& mode) { plan.bind = mode == "auto"; },
         "auto gives each rank an equal share of the cores, if there are enough")
      ->transform(CLI::IsMember({"auto", "none"}, CLI::ignore_case));
  app.add_flag_callback(
      "--keep-going", [&] { plan.keep_going = true; }, "Let the other ranks carry on when one fails");
  app.add_option_function<std::string>(
         "--restart", [&](const std::string& text) { plan.restarts = restarts_from(text); },
         "Start a failed rank again, up to N times in all")
      ->type_name("N");
  app.add_option_function<std::string>(
         "--timeout", [&](const std::string& text) { plan.timeout = timeout_from(text); },
         "End the job after this long, such as 30s or 10min")
      ->type_name("TIME");
}

/// Rewrites mpirun's -np, which CLI11 would read as -n with the value "p". The program's own arguments stay as they
/// are.
void accept_np(const CLI::App& app, words& part) {
  for (std::size_t i = 0; i < part.size() && part[i].starts_with('-') && part[i] != "--"; ++i) {
    if (part[i] == "-np" || part[i] == "--np") part[i] = "-n";
    const auto* option = app.get_option_no_throw(part[i]);
    if (option != nullptr && option->get_items_expected_min() > 0) ++i;
  }
}

/// Reads the options and the command between two colons.
void add_program(CLI::App& app, words part, comm::launch_plan& plan) {
  auto& program = plan.programs.emplace_back();
  accept_np(app, part);
  std::ranges::reverse(part);
  app.parse(std::move(part));
  auto command = app.remaining();
  if (!command.empty() && command[0] == "--")
    command.erase(command.begin());
  else if (!command.empty() && command[0].starts_with('-'))
    throw CLI::ValidationError{"there is no option " + command[0]};
  if (command.empty()) throw CLI::RequiredError{"a program"};
  if (app.count("-n") == 0) throw CLI::RequiredError{"-n N before " + command[0]};
  program.command = std::move(command);
}

int run(const words& arguments) {
  comm::launch_plan plan;
  CLI::App app{"Starts the ranks of a job on this host.", "comm-run"};
  declare_options(app, plan);
  try {
    for (auto start = arguments.begin();; ++start) {
      const auto end = std::find(start, arguments.end(), ":");
      add_program(app, {start, end}, plan);
      if (end == arguments.end()) break;
      start = end;
    }
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& mistake) {
    std::cerr << "comm-run: " << mistake.what() << " (see --help)\n";
    return usage_error;
  }
  return comm::launch(plan);
}

}  // namespace

int main(int argc, char** argv) try { return run({argv + 1, argv + argc}); } catch (const comm::error& failure) {
  std::cerr << "comm-run: " << failure.what() << '\n';
  return failure.code() == comm::errc::invalid_argument ? usage_error : 1;
} catch (const std::exception& failure) {
  std::cerr << "comm-run: " << failure.what() << '\n';
  return 1;
}
