// Testing an application: its whole job in one process, from any test framework. See docs/simulation.md.
#pragma once

#include <comm/pipeline.hpp>

namespace comm {

/// For `comm::simulate`.
struct simulation_options {
  /// Up to 4,096.
  int ranks = 2;
  /// Decides the network's delays and capacity, and whose turn it is. The same seed gives the same run.
  std::uint64_t seed = 1;
  /// The ranks are dealt to so many hosts in blocks: up to `ranks`, and 128 at most. Collectives follow the hosts.
  int hosts = 1;
  /// For all ranks. The environment has no say.
  settings config{};
  /// As in `run_options`. It must outlive the simulation.
  caf::actor_system_config* caf = nullptr;
};

class simulation;

namespace detail {
simulation start_simulation(const simulation_options& options, rank_program program, const plan* stages);
}

/// A job whose ranks take turns on the calling thread, with a virtual clock. Nothing happens outside `run` and
/// `run_until`. One thread at a time may use it, and a rank that the job lacks throws `errc::invalid_argument`.
/// Its end tells the remaining actors to exit; whatever they borrow must outlive it.
class simulation {
public:
  /// Takes over the job.
  simulation(simulation&& other) noexcept;
  /// Ends its own job, and takes over the other.
  simulation& operator=(simulation&& other) noexcept;
  ~simulation();

  /// Runs until every rank has left the job or died. False if `limit` of virtual time passes first, as it does at once
  /// for a job that is stuck. The job can then be run on.
  bool run(any_duration limit = std::chrono::minutes{10});
  /// The same, until `done()` holds; it is asked after each turn.
  bool run_until(const std::function<bool()>& done, any_duration limit = std::chrono::minutes{10});
  /// Virtual time since the start.
  [[nodiscard]] duration elapsed() const;

  /// As `kill -9`. What the rank has sent still arrives.
  void kill(int rank);
  /// Kills the rank once it has taken so many steps since the start, even in the midst of a handler or a transfer.
  /// If it has taken them already, it dies at its next.
  void kill_after(int rank, std::uint64_t steps);
  /// Turns, frames and pieces of transfers so far. A run without deaths tells how many there are to choose from.
  [[nodiscard]] std::uint64_t steps(int rank) const;
  /// As SIGSTOP and SIGCONT.
  void pause(int rank);
  /// Ends a `pause`.
  void resume(int rank);
  /// Starts the rank again, as `comm-run --restart` does; a rank that still runs is killed first. The other calls then
  /// mean the new process, which has no `team` until the job has let it in.
  void restart(int rank);
  /// Starts one more rank, on the last host, and gives its number.
  int add_rank();
  /// No packet passes between the two ranks until `heal`.
  void cut(int a, int b);
  /// Ends a `cut`.
  void heal(int a, int b);

  /// Success if `comm::run` would have given 0 on that rank, and otherwise the reason. `errc::peer_lost` if the rank
  /// was killed, and `errc::timed_out` while it still runs; the message tells these from a rank's own failure.
  [[nodiscard]] status outcome(int rank) const;
  /// For the test to take part as that rank, while the simulation lives. `request::wait` throws here: run until the
  /// request is `ready`.
  [[nodiscard]] comm::team team(int rank) const;

private:
  friend simulation detail::start_simulation(const simulation_options&, detail::rank_program, const plan*);
  struct parts;

  explicit simulation(std::unique_ptr<parts> made) noexcept;

  std::unique_ptr<parts> parts_;
};

/// As `comm::run` on each of the ranks, which have not begun yet. Throws `comm::error` for bad options.
template <class... Blocks, class Root, class... Args>
[[nodiscard]] simulation simulate(const simulation_options& options, Root root, Args... args) {
  return detail::start_simulation(options, detail::make_program<Blocks...>(std::move(root), std::move(args)...),
                                  nullptr);
}

/// The same for a pipeline.
template <class... Blocks>
[[nodiscard]] simulation simulate(const simulation_options& options, plan stages) {
  return detail::start_simulation(options, {register_types<Blocks...>, types<Blocks...>(), {}}, &stages);
}

/// The same for one that gives a value. To get that, await the plan in a root.
template <class... Blocks, class T>
[[nodiscard]] simulation simulate(const simulation_options& options, plan_for<T> stages) {
  return simulate<Blocks...>(options, plan{std::move(stages)});
}

}  // namespace comm
