// The scenes of rank.cpp, and what must come of them under any launcher.
#pragma once

#include "tests/launch/launchers.hpp"

namespace comm::test {

/// Runs a program as four ranks.
using starter = std::function<outcome(const command& program, const variables& environment)>;

inline command all_to_all(std::size_t size, int rounds) {
  return {CLUSTER_RANK, "all-to-all", std::to_string(size), std::to_string(rounds)};
}

inline void check_ranks_say(const outcome& job, const std::vector<int>& ranks, int size, const std::string& text) {
  INFO(job);
  for (const int rank : ranks)
    CHECK(contains(job.out, "rank " + std::to_string(rank) + " of " + std::to_string(size) + ' ' + text));
}

inline void check_orderly_abort(const starter& start) {
  const outcome job = start({CLUSTER_RANK, "abort"}, {{"COMM_SHUTDOWN_TIMEOUT", "50s"}});
  check_failure(job, 1, "rank 1: the job was aborted: no licence");
  check_ranks_say(job, {0, 1, 2, 3}, 4, "has cleaned up");
  check_failure(start({CLUSTER_RANK, "unaware"}, {{"COMM_SHUTDOWN_TIMEOUT", "50s"}}), 1, "no licence");
}

inline void check_forced_abort(const starter& start) {
  for (const char* scene : {"stuck", "deaf"}) {
    const outcome job = start({CLUSTER_RANK, scene}, {{"COMM_SHUTDOWN_TIMEOUT", "1500ms"}});
    INFO(std::string{scene}, ": ", job);
    CHECK(job.status != 0);
    CHECK(contains(job.err, "no licence"));
  }
}

}  // namespace comm::test
