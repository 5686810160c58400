#pragma once

#include <comm/launch.hpp>

#include "libcomm/launch/failure_log.hpp"
#include "libcomm/launch/job_streams.hpp"
#include "libcomm/launch/rank_process.hpp"

namespace comm::detail::launcher {

/// Starts a rank with its program, variables, CPUs and streams, which are the same for each of its runs.
class rank_starter {
public:
  /// Each rank inherits the descriptor `shared_socket`.
  rank_starter(const launch_plan& plan, job_streams& streams, int shared_socket);

  /// `uri` is the value of `COMM_LAUNCHER`. Gives a failure if the program cannot be started.
  std::optional<failure> start(int rank, const std::string& uri, rank_process& processes);

private:
  job_streams& streams_;
  /// By rank.
  std::vector<const launch_plan::program*> programs_;
  /// By rank. Empty if the ranks are not bound.
  std::vector<cpu_set_t> cpus_;
  spawn_request request_;
};

}  // namespace comm::detail::launcher
