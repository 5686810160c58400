#pragma once

#include "actors/runtime/actor_host.hpp"
#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/log.hpp"

namespace comm::detail {

struct runtime_options {
  settings config;
  /// Nothing for a worker outside any job.
  std::optional<placement> where;
  actor_host::options host;
  /// Lets `comm-top` see it.
  bool publishes_stats = false;
  /// For simulation.
  const time_source* time = nullptr;
};

/// What all the actors of one worker run on, and the facts that never change. Any thread may read it.
struct runtime {
  static constexpr const char* simulated_launcher = "simulation";

  /// Throws `comm::error`.
  explicit runtime(const runtime_options& options);

  [[nodiscard]] caf::actor_system& system() const noexcept { return host->system(); }
  /// A bare worker's peers may be anywhere.
  [[nodiscard]] bool single_host() const noexcept { return in_job && !spans_hosts(); }
  [[nodiscard]] bool spans_hosts() const noexcept { return where.local_size != where.size || where.admits_other_hosts; }
  /// A simulated rank must start no thread and read no real clock, and only its simulation may turn it.
  [[nodiscard]] bool is_simulated() const noexcept { return where.launcher == simulated_launcher; }
  /// Logs only the first of these warnings, which would repeat for each peer.
  void warn_once(const std::string& text) const {
    if (!has_warned_.test_and_set()) log.warning(text);
  }

  const settings config;
  const bool in_job;
  const placement where;
  const identity self;
  const logger log;
  const time_source real_time{};
  const std::shared_ptr<loop> turns;
  const std::shared_ptr<actor_host> host;

private:
  mutable std::atomic_flag has_warned_;
};

using runtime_ptr = std::shared_ptr<const runtime>;

}  // namespace comm::detail
