#include "libcomm/launch/failure_log.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/launch/signals.hpp"

namespace comm::detail::launcher {

std::string describe_end(int wait_status, std::size_t ranks) {
  if (WIFEXITED(wait_status)) return "exited with status " + std::to_string(WEXITSTATUS(wait_status));
  return (ranks == 1 ? "was killed by " : "were killed by ") + describe_signal(WTERMSIG(wait_status));
}

failure failure_from(int rank, int wait_status) {
  auto text = name_ranks({rank}) + " " + describe_end(wait_status);
  if (WIFEXITED(wait_status))
    return {.rank = rank, .text = std::move(text), .exit_code = WEXITSTATUS(wait_status), .wait_status = wait_status};
  const int number = WTERMSIG(wait_status);
  // SIGABRT (an uncaught exception) and SIGPIPE (a write to a dead peer) can result from another rank's exit.
  return {.rank = rank,
          .text = std::move(text),
          .exit_code = 128 + number,
          .spontaneous = number != SIGABRT && number != SIGPIPE,
          .wait_status = wait_status};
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

std::vector<int> failure_log::take_alike(const failure& first) {
  // Within a job the order shows cause and effect. The first cause keeps its own line, and so do one or two followers.
  if (first.wait_status == 0 || (first.joined && &first == &entries_.front().what)) return {first.rank};
  std::vector<failure*> alike;
  for (auto& [what, moment] : entries_)
    if (!what.text.empty() && what.wait_status == first.wait_status && what.joined == first.joined)
      alike.push_back(&what);
  if (first.joined && alike.size() < 2) return {first.rank};
  std::vector<int> ranks{first.rank};
  for (failure* each : alike) {
    each->text.clear();
    ranks.push_back(each->rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

std::vector<std::string> failure_log::take_unreported() {
  constexpr std::size_t most_lines = 8;
  std::vector<std::string> lines;
  std::vector<int> others;
  for (auto& [what, moment] : entries_) {
    auto text = std::exchange(what.text, {});
    if (text.empty()) continue;
    if (lines.size() >= most_lines && what.rank != failure::no_rank) {
      others.push_back(what.rank);
      continue;
    }
    const auto ranks = take_alike(what);
    lines.push_back(ranks.size() == 1 ? std::move(text)
                                      : name_ranks(ranks) + " " + describe_end(what.wait_status, ranks.size()));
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
