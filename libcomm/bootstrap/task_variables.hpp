// What starts several tasks without connecting them, such as torchrun, still numbers them in their environment.
#pragma once

#include <comm/status.hpp>

namespace comm::detail {

struct task_number {
  int rank;
  /// 0 if it is not set or not above the rank, which only a process that joins a running job can afford.
  int size;
  /// Why `size` is 0.
  status size_problem{};

  /// From `COMM_RANK` and `COMM_SIZE`. For one that is not set it takes torchrun's, Kubernetes's or Slurm's. Throws
  /// `comm::error`.
  static task_number from_environment();
};

/// For a process with no way to reach other tasks. Throws `comm::error` if the environment shows any, since each would
/// run as a job of one rank. `COMM_SIZE=1` says that this is meant.
void refuse_stranded_task();

}  // namespace comm::detail
