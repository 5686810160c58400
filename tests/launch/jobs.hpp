// What the tests of launching share. rank.cpp lists the steps that a rank can take.
#pragma once

#include <doctest/doctest.h>

#include <set>

#include "tests/support/process.hpp"

namespace comm::test {

inline const std::string comm_run = COMM_BIN_DIR "/comm-run";
inline const std::string rank_program = RANK_PROGRAM;
inline const command whole_job{rank_program, "join", "exchange", "show", "goodbye"};

/// For jobs with PMIx or MPI, which leak, and whose threads are opaque to ThreadSanitizer.
inline const std::map<std::string, std::string> foreign_code{{"ASAN_OPTIONS", "detect_leaks=0"},
                                                             {"TSAN_OPTIONS", "report_bugs=0"}};

inline command ranks(int count, const command& rest) {
  return command{comm_run, "-n", std::to_string(count)} + rest;
}

/// Runs `script` with `words` as its "$@".
inline command shell(const std::string& script, const command& words = {}) {
  return command{"bash", "-c", script, "bash"} + words;
}

inline int number_at_end(const std::string& line) {
  return std::stoi(line.substr(line.rfind(' ')));
}

inline void check_failure(const outcome& result, int status, const std::string& text) {
  INFO("expected \"", text, "\" in ", result);
  CHECK(result.status == status);
  CHECK(contains(result.err, text));
}

/// Checks that the "show" steps in `output` are those of one job on one host, and gives its key.
inline std::string check_one_job(const std::string& output, int size, const std::string& launcher) {
  INFO(output);
  const auto lines = lines_of(output);
  REQUIRE(std::ssize(lines) == size);
  for (int rank = 0; rank < size; ++rank) {
    const auto place = std::to_string(rank) + " of " + std::to_string(size);
    CHECK(contains(output, "rank " + place + " local " + place + " by " + launcher + " cpus"));
  }
  std::set<std::string> keys;
  for (const auto& line : lines) keys.insert(line.substr(line.rfind(' ') + 1));
  CHECK(keys.size() == 1);
  return *keys.begin();
}

inline std::string check_one_job(const outcome& result, int size, const std::string& launcher) {
  INFO(result);
  CHECK(result.status == 0);
  return check_one_job(result.out, size, launcher);
}

/// Runs `words` in new namespaces, whose network is its own loopback and nothing else.
inline command isolated(const command& words) {
  const auto as_root = ::geteuid() == 0 ? command{} : command{"--map-root-user"};
  return command{"unshare", "--net", "--mount"} + as_root + shell(R"(ip link set lo up && exec "$@")", words);
}

/// Says so if a test has to be skipped.
inline bool can_isolate() {
  const bool can = run(isolated({"true"})).status == 0;
  if (!can) MESSAGE("skipped: this user cannot make a network namespace");
  return can;
}

}  // namespace comm::test
