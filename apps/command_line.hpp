// The command line of every tool and demo: --help, --version, and exit code 2 for a usage error.
#pragma once

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

#include <comm/report.hpp>
#include <comm/status.hpp>

namespace app {

/// An unknown option comes first, because CLI11 would report what follows from it.
inline std::string mistake_in(const CLI::App& program, const CLI::ParseError& problem) {
  for (const auto& word : program.remaining())
    if (word.starts_with('-') && word != "-" && word != "--") return "there is no option " + word;
  return problem.what();
}

/// Exits after --help, --version or a usage error. Under comm-run, only one rank prints.
inline void parse(CLI::App& program, int argc, char** argv) {
  // Ignore SIGXFSZ, so that exceeding `ulimit -f` is an ordinary write error.
  std::signal(SIGXFSZ, SIG_IGN);
  program.set_version_flag("--version", program.get_name() + " " + std::string{comm::version()});
  try {
    program.parse(argc, argv);
  } catch (const CLI::ParseError& problem) {
    if (problem.get_exit_code() != 0) {
      comm::report_once(program.get_name() + ": " + mistake_in(program, problem) + " (see --help)");
      std::exit(2);
    }
    const char* rank = std::getenv("COMM_RANK");
    std::exit(rank == nullptr || std::string{rank} == "0" ? program.exit(problem) : 0);
  }
}

}  // namespace app
