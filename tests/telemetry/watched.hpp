#pragma once

#include <doctest/doctest.h>

#define BOOST_BIND_GLOBAL_PLACEHOLDERS  // or the parser prints a note at every build
#include <boost/property_tree/json_parser.hpp>
#include <sstream>

#include "tests/support/process.hpp"

namespace comm::test {

using boost::property_tree::ptree;
using variables = std::map<std::string, std::string>;

inline command job_of(int ranks, const command& words) {
  return command{COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks)} + words;
}

/// Throws unless it is strict JSON.
inline ptree parse_json(const std::string& text) {
  std::istringstream stream{text};
  ptree all;
  read_json(stream, all);
  return all;
}

/// A scene of rank.cpp, once all of its ranks have said that they are stuck.
struct stuck_job {
  stuck_job(int ranks, const std::string& scene, const variables& environment = {})
      : launcher{job_of(ranks, {RANK_PROGRAM, scene}), {environment}} {
    for (int rank = 0; rank < ranks; ++rank) pids.push_back(std::stoi(launcher.wait_for_line("stuck").substr(6)));
  }

  process launcher;
  std::vector<int> pids;
};

}  // namespace comm::test
