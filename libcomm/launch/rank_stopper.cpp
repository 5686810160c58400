#include "libcomm/launch/rank_stopper.hpp"

#include <csignal>

namespace comm::detail::launcher {
namespace {

/// From SIGTERM to SIGKILL.
constexpr std::chrono::seconds kill_delay{2};

}  // namespace

void rank_stopper::end_job(duration delay) {
  if (std::exchange(ending_, true)) return;
  loop_.after(delay, [this] {
    dismiss_ranks();
    signal_ranks(SIGCONT);
    end_working_ranks(SIGTERM);
    loop_.after(kill_delay, [this] {
      end_working_ranks(SIGKILL);
      end_exiting_ranks();
    });
    loop_.after(kill_delay + grace_period, [this] {
      for (const auto& rank : ranks_)
        if (!rank.is_aborting) rank.processes->signal(SIGKILL);
    });
  });
}

/// Spares ranks that are already exiting, which may wait for the others or be slow. Their status may be the cause.
void rank_stopper::end_working_ranks(int number) {
  sent_.insert(number);
  for (int rank = 0; rank < std::ssize(ranks_); ++rank)
    if (!ranks_[rank].is_aborting && !failures_.has_announced_exit(rank)) ranks_[rank].processes->signal(number);
}

void rank_stopper::end_exiting_ranks() const {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank)
    if (!ranks_[rank].is_aborting && failures_.has_announced_exit(rank) && failures_.has_departed(rank))
      ranks_[rank].processes->signal(SIGTERM);
}

void rank_stopper::dismiss_ranks() {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank)
    if (!failures_.has_departed(rank)) ranks_[rank].dismissed = true;
}

void rank_stopper::ask_ranks_to_end(int number) {
  sent_.insert(number);
  // Send SIGCONT first. A late one would cancel the stop that LeakSanitizer waits for when the rank exits.
  signal_ranks(SIGCONT);
  signal_ranks(number);
}

void rank_stopper::kill_ranks() {
  ending_ = true;
  dismiss_ranks();
  sent_.insert(SIGKILL);
  signal_ranks(SIGKILL);
}

void rank_stopper::kill_aborting_rank(int rank) {
  if (ranks_[rank].finished) return;
  sent_.insert(SIGKILL);
  ranks_[rank].dismissed = true;
  ranks_[rank].processes->signal(SIGKILL);
}

void rank_stopper::signal_ranks(int number) const {
  for (const auto& rank : ranks_) rank.processes->signal(number);
}

}  // namespace comm::detail::launcher
