// Ends a job's ranks by signals, and remembers which, so that the supervisor does not blame a rank for them.
#pragma once

#include <set>

#include "libcomm/launch/event_loop.hpp"
#include "libcomm/launch/failure_log.hpp"
#include "libcomm/launch/rank_process.hpp"

namespace comm::detail::launcher {

/// After a failure, the other ranks get this long to report errors and exit before SIGTERM.
constexpr std::chrono::milliseconds grace_period{500};

/// One run of a rank. A restart replaces it.
struct rank_state {
  std::unique_ptr<rank_process> processes = std::make_unique<rank_process>();
  bool finished = false;
  /// The rank was still running when the launcher ended the job, so only a status that it announced counts.
  bool dismissed = false;
  /// The rank knows of an abort and is ending its actors, for which it has a time of its own.
  bool is_aborting = false;
  /// Why the launcher has killed this rank alone. It stands for the signal in the report.
  std::string kill_reason;
};

class rank_stopper {
public:
  rank_stopper(event_loop& loop, std::vector<rank_state>& ranks, const failure_log& failures) noexcept
      : loop_{loop}, ranks_{ranks}, failures_{failures} {}

  /// SIGTERM after `delay`, and SIGKILL later. Only the first call counts.
  void end_job(duration delay);
  void ask_ranks_to_end(int number);
  void kill_ranks();
  void kill_aborting_rank(int rank);
  /// For a signal that is not meant to end them.
  void signal_ranks(int number) const;

  [[nodiscard]] bool is_ending() const noexcept { return ending_; }
  [[nodiscard]] bool has_sent(int number) const { return sent_.contains(number); }
  [[nodiscard]] bool has_sent_any() const noexcept { return !sent_.empty(); }

private:
  void end_working_ranks(int number);
  void end_exiting_ranks() const;
  void dismiss_ranks();

  event_loop& loop_;
  std::vector<rank_state>& ranks_;
  const failure_log& failures_;
  std::set<int> sent_;
  bool ending_ = false;
};

}  // namespace comm::detail::launcher
