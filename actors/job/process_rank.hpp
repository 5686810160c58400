#pragma once

#include "actors/job/rank_runtime.hpp"

namespace comm::detail {

/// A rank that is a process of its own: it has a launcher to answer to, and may block.
class process_rank {
public:
  /// Waits for all ranks. Throws `comm::error`.
  process_rank(const job_options& options, caf::actor_system_config* caf_config, const root_factory& spawn_root);
  process_rank(const process_rank&) = delete;
  process_rank& operator=(const process_rank&) = delete;
  /// Without `finish`, the other ranks see this one die.
  ~process_rank();

  [[nodiscard]] rank_runtime& self() noexcept { return *rank_; }
  [[nodiscard]] comm::worker& worker() noexcept { return *worker_; }

  /// Serves until the job has ended.
  status finish();
  /// Tells the launcher that the program has chosen its exit status, so that it ranks ahead of what follows from it.
  void announce_exit();
  [[nodiscard]] bool has_finished() const noexcept { return outcome_.has_value(); }

private:
  /// Makes the rank, and gives the outcome of its admission. Throws `comm::error`.
  status enter_job(const job_options& options, worker_options setup);
  void serve();

  std::unique_ptr<bootstrap> launcher_;
  std::optional<rank_runtime> rank_;
  std::optional<comm::worker> worker_;
  bool has_root_;
  std::optional<status> outcome_;
  /// Read and written on the loop.
  bool abandoned_ = false;
  std::thread thread_;
};

}  // namespace comm::detail
