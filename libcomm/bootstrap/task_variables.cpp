#include "libcomm/bootstrap/task_variables.hpp"

#include <algorithm>
#include <array>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/slurm_shell.hpp"

namespace comm::detail {
namespace {

struct starter {
  const char* rank;
  /// Null if it does not tell.
  const char* size;
  const char* advice;

  [[nodiscard]] bool is_present() const {
    return variable(rank) && (size == nullptr || (variable(size) && !comes_from_slurm_shell(size)));
  }
};

/// The innermost first: torchrun and mpirun run inside the tasks of Slurm and the pods of Kubernetes.
constexpr std::array starters{
    starter{"RANK", "WORLD_SIZE", "set COMM_RENDEZVOUS and COMM_KEY_FILE"},
    starter{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "keep the PMIX_* variables that mpirun sets"},
    starter{"PMI_RANK", "PMI_SIZE", "keep the PMI_FD that the launcher sets"},
    starter{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "use srun --mpi=pmix or srun --mpi=pmi2"},
    starter{"JOB_COMPLETION_INDEX", nullptr, "set COMM_SIZE, COMM_RENDEZVOUS and COMM_KEY_FILE"},
};

[[noreturn]] void refuse(const char* sign, const std::string& tasks, const std::string& advice) {
  throw error{errc::unreachable, std::string{sign} + " says that this is one of " + tasks +
                                     " tasks, but they have no way to find each other: " + advice};
}

}  // namespace

task_number task_number::from_environment() {
  const char* rank_name = "COMM_RANK";
  const char* size_name = "COMM_SIZE";
  if (const auto* found = std::ranges::find_if(starters, &starter::is_present); found != starters.end()) {
    if (!variable(rank_name)) rank_name = found->rank;
    if (!variable(size_name) && found->size != nullptr) size_name = found->size;
  }
  try {
    const int size = number_variable(size_name, 1, max_job_size);
    return {number_variable(rank_name, 0, size - 1), size};
  } catch (const error& problem) {
    const auto rank = parse_number<int>(variable(rank_name).value_or("")).value_or(-1);
    if (rank < 0 || rank >= max_job_size) throw;
    if (variable(size_name)) number_variable(size_name, 1, max_job_size);
    return {rank, 0, {problem.code(), problem.what()}};
  }
}

void refuse_stranded_task() {
  if (variable("COMM_RANK") || variable("COMM_SIZE")) {
    const int size = number_variable("COMM_SIZE", 1, max_job_size);
    if (variable("COMM_RANK")) number_variable("COMM_RANK", 0, size - 1);
    if (size == 1) return;
    refuse("COMM_SIZE", std::to_string(size), "use comm-run, or set COMM_RENDEZVOUS and COMM_KEY");
  }
  for (const auto& each : starters) {
    if (!each.is_present()) continue;
    const std::string advice = std::string{each.advice} + "; or set COMM_SIZE=1 for a job of one rank in each task";
    if (each.size == nullptr) refuse(each.rank, "several", advice);
    if (const int size = parse_number<int>(variable(each.size).value_or("")).value_or(1); size > 1)
      refuse(each.size, std::to_string(size), advice);
  }
}

}  // namespace comm::detail
