// How the ranks of a job find each other, whatever started them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <comm/settings.hpp>
#include <comm/startup.hpp>

#include "libcomm/key.hpp"

namespace comm::detail {

/// Where this process stands in its job.
struct placement {
  int rank = 0;
  int size = 1;
  /// Among the ranks of this host.
  int local_rank = 0;
  int local_size = 1;
  /// The CPUs that this host's ranks have between them.
  int local_cpus = 1;
  secret_key job_key{};
  /// "none", "comm-run", "pmix", "pmi-1", "rendezvous", "caller", or "simulation", on which code depends.
  std::string launcher = "none";
};

/// Its calls block, for `COMM_START_TIMEOUT` at most, and throw `comm::error`.
class bootstrap {
public:
  bootstrap() = default;
  bootstrap(const bootstrap&) = delete;
  bootstrap& operator=(const bootstrap&) = delete;
  virtual ~bootstrap() = default;

  [[nodiscard]] virtual const placement& where() const noexcept = 0;
  /// Gives every rank's record, by rank. Called once.
  virtual std::vector<bytes> exchange(bytes_view record) = 0;
  /// Tells a launcher that listens that this rank ends in good order. Exit without it is death.
  virtual void goodbye() noexcept = 0;
  /// Asks a launcher that listens to end the whole job, even one told to keep going.
  virtual void abort(int exit_code) noexcept = 0;
};

/// Picks the way that the environment shows; without any, the process is a job of one rank.
std::unique_ptr<bootstrap> make_bootstrap(const settings& config);

/// Uses the caller's own means, such as MPI, with no time limit.
std::unique_ptr<bootstrap> make_bootstrap(const startup& means);

}  // namespace comm::detail
