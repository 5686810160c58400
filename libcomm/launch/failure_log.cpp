#include "libcomm/launch/failure_log.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/launch/signals.hpp"

namespace comm::detail::launcher {

std::string describe_end(int wait_status) {
  if (WIFEXITED(wait_status)) return "exited with status " + std::to_string(WEXITSTATUS(wait_status));
  return "was killed by " + describe_signal(WTERMSIG(wait_status));
}

failure failure_from(int rank, int wait_status) {
  auto text = name_ranks({rank}) + " " + describe_end(wait_status);
  if (WIFEXITED(wait_status)) return {rank, std::move(text), WEXITSTATUS(wait_status)};
  const int number = WTERMSIG(wait_status);
  // SIGABRT (an uncaught exception) and SIGPIPE (a write to a dead peer) can result from another rank's exit.
  return {rank, std::move(text), 128 + number, number != SIGABRT && number != SIGPIPE};
}

void failure_log::departed(int rank) {
  if (!has_departed(rank)) departures_[rank] = ++clock_;
}

void failure_log::add(failure what) {
  auto moment = ++clock_;
  if (what.rank != failure::no_rank) {
    if (blamed_[what.rank]) return;
    blamed_[what.rank] = true;
    departed(what.rank);
    moment = departures_[what.rank];
    if (what.announced) moment = std::min(moment, exit_notices_[what.rank]);
  }
  const auto precedence = [](const entry& e) { return std::pair{!e.what.spontaneous, e.moment}; };
  entry added{std::move(what), moment};
  const auto place = std::ranges::upper_bound(entries_, precedence(added), {}, precedence);
  entries_.insert(place, std::move(added));
}

int failure_log::exit_code() const {
  return entries_.empty() ? 0 : entries_.front().what.exit_code;
}

std::vector<std::string> failure_log::take_unreported() {
  constexpr std::size_t most_lines = 8;
  std::vector<std::string> lines;
  std::vector<int> others;
  for (auto& [what, moment] : entries_) {
    auto text = std::exchange(what.text, {});
    if (text.empty()) continue;
    if (lines.size() < most_lines || what.rank == failure::no_rank)
      lines.push_back(std::move(text));
    else
      others.push_back(what.rank);
  }
  std::ranges::sort(others);
  if (!others.empty()) lines.push_back(name_ranks(others) + " failed too");
  return lines;
}

std::vector<int> failure_log::failed_ranks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(blamed_); ++rank)
    if (blamed_[rank]) ranks.push_back(rank);
  return ranks;
}

}  // namespace comm::detail::launcher
