#include "libcomm/bootstrap/bootstrap.hpp"

#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/rank_marker.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

class singleton_bootstrap final : public bootstrap {
public:
  [[nodiscard]] const placement& where() const noexcept override { return where_; }
  std::vector<bytes> exchange(bytes_view record) override { return {bytes{record.begin(), record.end()}}; }
  void goodbye() noexcept override {}
  void abort(int /*exit_code*/) noexcept override {}

private:
  placement where_{.local_cpus = usable_cpus(), .job_key = random_value<secret_key>()};
};

/// Throws if the environment shows several tasks but no way to connect them. Each would run as a job of one rank.
void refuse_stranded_task() {
  if (variable("COMM_RANK") || variable("COMM_SIZE"))
    number_variable("COMM_RANK", 0, number_variable("COMM_SIZE", 1, max_job_size) - 1);
  struct sign {
    const char* count;
    const char* advice;
  };
  for (const auto& [count, advice] : {
           sign{"COMM_SIZE", "use comm-run, or set COMM_RENDEZVOUS and COMM_KEY"},
           sign{"SLURM_STEP_NUM_TASKS", "use srun --mpi=pmix or srun --mpi=pmi2"},
           sign{"OMPI_COMM_WORLD_SIZE", "keep the PMIX_* variables that mpirun sets"},
           sign{"PMI_SIZE", "keep the PMI_FD that the launcher sets"},
       }) {
    if (const auto tasks = parse_number<int>(variable(count).value_or("")); tasks > 1)
      throw error{errc::unreachable, std::string{count} + " says that this is one of " + std::to_string(*tasks) +
                                         " tasks, but they have no way to find each other: " + advice};
  }
}

using backend = std::unique_ptr<bootstrap> (*)(const settings&);

/// With nested launchers, picks the innermost. A live PMI socket is better evidence than inherited variables.
backend outside_launcher() {
  if (variable("COMM_RENDEZVOUS")) return join_rendezvous;
  if (has_pmi_socket()) return join_pmi;
  if (variable("PMIX_NAMESPACE") && variable("PMIX_RANK")) return join_pmix;
  if (variable("PMI_FD") || variable("PMI_PORT")) return join_pmi;
  return nullptr;
}

/// Null for a job of one rank.
std::unique_ptr<bootstrap> join_others(const settings& config) {
  // Try comm-run last. It clears the other launchers' variables, so any that are set come from a launcher inside it.
  if (const backend join = outside_launcher()) {
    if (!has_pmi_socket() && descends_from_rank()) return nullptr;
    auto joined = join(config);
    mark_as_rank();
    return joined;
  }
  if (const auto text = variable("COMM_LAUNCHER")) return join_comm_run(config, *text);
  refuse_stranded_task();
  return nullptr;
}

}  // namespace

std::unique_ptr<bootstrap> make_bootstrap(const settings& config) {
  if (auto joined = join_others(config)) return joined;
  return std::make_unique<singleton_bootstrap>();
}

}  // namespace comm::detail
