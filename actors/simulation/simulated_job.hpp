#pragma once

#include <comm/team.hpp>

#include "transports/sim/sim.hpp"

namespace caf {
class actor_system_config;
}

namespace comm::detail {

struct rank_program;

struct simulated_job_options {
  /// A letter for each rank, which names its host.
  std::string hosts;
  /// As if the hosts had more ranks than CPUs.
  bool crowded = false;
  std::uint64_t seed = 1;
  /// Gives each rank its root actor; see `make_program`. Without one, ranks are as under `comm::job`.
  std::shared_ptr<const rank_program> program;
  /// The default is `settings{}`; the environment has no say.
  std::function<settings(int rank)> config;
  /// The application's CAF configuration, if it has one.
  caf::actor_system_config* caf = nullptr;
  sim_options network;
  /// Each rank draws a pace of its own, at which its turns take up to this long.
  duration longest_turn = std::chrono::microseconds{1};
  /// Before its first turn, and now and then, a rank loses its CPU for up to this long.
  duration longest_stall{};
};

/// A whole job on the calling thread, with a virtual clock. The seed decides every delay and whose turn it is, so a
/// run replays exactly unless the ranks' own code starts threads. Nothing happens outside `run` and `run_until`; in
/// between, the teams may be used but not waited on. Memory that operations borrow must outlive the job.
class simulated_job {
public:
  /// Throws `comm::error`.
  explicit simulated_job(const simulated_job_options& options);
  ~simulated_job();

  [[nodiscard]] int size() const;
  /// A restarted rank has, once the job has let it in. It has no team until then.
  [[nodiscard]] bool has_started(int rank) const;
  [[nodiscard]] team world(int rank) const;
  [[nodiscard]] sim_network& network() const;
  /// Virtual time since the start.
  [[nodiscard]] duration elapsed() const;

  /// Gives the ranks turns. False if `limit` of virtual time passes first.
  bool run_until(const std::function<bool()>& done, duration limit = std::chrono::seconds{20});
  /// Until every rank has left the job or died.
  bool run(duration limit = std::chrono::minutes{10});
  /// Runs `action` on the rank's loop, if the rank lives that long.
  void after(int rank, duration delay, std::function<void()> action);
  /// For ranks' own code: as if it computed for that long.
  void spend(duration time);

  /// Tells the rank's root to exit, or does what `comm::job::finish` does, without waiting.
  void finish(int rank);
  /// As if the rank's root had ended with this error.
  void fail(int rank, const status& reason);
  void kill(int rank);
  /// Kills the rank once it has taken so many steps. `steps` of an earlier run tells how many there are.
  void kill_after(int rank, std::uint64_t steps);
  /// The rank has no turns until `resume`, as if it were stopped.
  void pause(int rank);
  void resume(int rank);
  /// Starts another process as that rank, and kills the last one if it still runs. `size()` adds a rank.
  void restart(int rank);
  /// No packet passes between the two ranks until `heal`.
  void cut(int a, int b);
  void heal(int a, int b);

  /// Turns, frames sent and pieces of transfers.
  [[nodiscard]] std::uint64_t steps(int rank) const;
  /// A rank killed in the midst of a turn ends that turn, but no other rank sees any more of it.
  [[nodiscard]] bool was_killed(int rank) const;
  /// Nothing unless the rank has left the job.
  [[nodiscard]] std::optional<status> outcome(int rank) const;

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

}  // namespace comm::detail
