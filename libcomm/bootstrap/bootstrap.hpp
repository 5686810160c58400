// How the ranks of a job find each other, whatever started them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <comm/settings.hpp>
#include <comm/startup.hpp>

#include "libcomm/bootstrap/join_gate.hpp"
#include "libcomm/key.hpp"

namespace comm::detail {

/// This process's position in its job.
struct placement {
  int rank = 0;
  int size = 1;
  /// The index among the ranks on this host.
  int local_rank = 0;
  int local_size = 1;
  /// The number of CPUs that this host's ranks can use together.
  int local_cpus = 1;
  secret_key job_key{};
  /// "none", "comm-run", "pmix", "pmi-1", "rendezvous", "caller" or "simulation". Other code tests for these values.
  std::string launcher = "none";
  /// The job is running already, and its members must let this process in.
  bool joins_late = false;
  /// How often the launcher has started this rank before.
  int restarts = 0;
  /// Ranks on other hosts may join later.
  bool admits_other_hosts = false;
};

enum class abort_role : std::uint32_t { origin, follower };

/// Its calls block, for `COMM_START_TIMEOUT` at most, and throw `comm::error`.
class bootstrap {
public:
  bootstrap() = default;
  bootstrap(const bootstrap&) = delete;
  bootstrap& operator=(const bootstrap&) = delete;
  virtual ~bootstrap() = default;

  [[nodiscard]] virtual const placement& where() const noexcept = 0;
  /// Gives every rank's record, by rank. Called once. A rank that `joins_late` gets the latest that are known, some of
  /// which may be empty or of ranks that have died.
  virtual std::vector<bytes> exchange(bytes_view record) = 0;
  /// Called once, after `exchange`. Null if no rank can join later. The bootstrap outlives it.
  virtual std::unique_ptr<join_gate> open_gate() { return nullptr; }
  /// Tells comm-run that the program has chosen its exit status, and now only waits for the other ranks. If that status
  /// is not 0, comm-run reports it ahead of later failures. Do not call it once a peer is known to have failed, because
  /// the status may then be a consequence of that failure.
  virtual void announce_exit() noexcept {}
  /// Tells the launcher, if it supports that, that this rank left the job cleanly. An exit without it is a failure.
  virtual void goodbye() noexcept = 0;
  /// The job is aborted, and this rank begins to end. A launcher that can will end the whole job with a failure, even
  /// with --keep-going, but leaves the rank `COMM_SHUTDOWN_TIMEOUT`. The destructor may then wait for the other ranks.
  virtual void abort(abort_role role) noexcept = 0;
};

/// Picks the backend from the environment. Without a launcher, the process is a job of one rank.
std::unique_ptr<bootstrap> make_bootstrap(const settings& config);

/// Uses the application's allgather, such as MPI's, with no time limit.
std::unique_ptr<bootstrap> make_bootstrap(const startup& means);

}  // namespace comm::detail
