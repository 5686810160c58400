#include "libcomm/bootstrap/bootstrap.hpp"

#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/rank_marker.hpp"
#include "libcomm/bootstrap/slurm_shell.hpp"
#include "libcomm/bootstrap/task_variables.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

class singleton_bootstrap final : public bootstrap {
public:
  [[nodiscard]] const placement& where() const noexcept override { return where_; }
  std::vector<bytes> exchange(bytes_view record) override { return {bytes{record.begin(), record.end()}}; }
  void goodbye() noexcept override {}
  void abort(abort_role /*role*/) noexcept override {}

private:
  placement where_{.local_cpus = usable_cpus(), .job_key = random_value<secret_key>()};
};

using backend = std::unique_ptr<bootstrap> (*)(const settings&);

/// With nested launchers, picks the innermost. A live PMI socket is better evidence than inherited variables.
backend outside_launcher() {
  if (variable("COMM_RENDEZVOUS")) return join_rendezvous;
  const auto is_set = [](const char* name) { return variable(name) && !comes_from_slurm_shell(name); };
  if (is_set("PMI_FD") && has_pmi_socket()) return join_pmi;
  if (is_set("PMIX_NAMESPACE") && variable("PMIX_RANK") && !has_pmix_of_other_slurm_step()) return join_pmix;
  if (is_set("PMI_FD") || is_set("PMI_PORT")) return join_pmi;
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
