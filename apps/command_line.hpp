// The command line of every tool and demo: --help, --version, and exit code 2 for a usage error.
#pragma once

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

#include <comm/status.hpp>

namespace app {

/// Exits after --help, --version or a usage error. In a job, only rank 0 prints the help.
inline void parse(CLI::App& program, int argc, char** argv) {
  // Ignore SIGXFSZ, so that exceeding `ulimit -f` is an ordinary write error.
  std::signal(SIGXFSZ, SIG_IGN);
  program.set_version_flag("--version", program.get_name() + " " + std::string{comm::version()});
  try {
    program.parse(argc, argv);
  } catch (const CLI::ParseError& problem) {
    if (problem.get_exit_code() != 0) {
      std::cerr << program.get_name() << ": " << problem.what() << " (see --help)\n";
      std::exit(2);
    }
    const char* rank = std::getenv("COMM_RANK");
    std::exit(rank == nullptr || std::string{rank} == "0" ? program.exit(problem) : 0);
  }
}

}  // namespace app
