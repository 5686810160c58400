#include "top/words.hpp"

#include <array>
#include <cstdio>
#include <map>
#include <set>

namespace app {
namespace {

using namespace std::chrono_literals;
namespace live = comm::live;

/// A rank counts as stalled once its loop has not run for this long.
constexpr comm::duration patience = 1s;
constexpr std::size_t most_ranks_named = 8;

/// For each rank, those that it waits for.
using wait_graph = std::map<int, std::set<int>>;

std::string actor_name(const live::rank& rank, std::uint64_t actor) {
  return actor == rank.root ? "the root" : "actor #" + std::to_string(actor);
}

std::string peer_name(const live::job& job, int peer) {
  return (peer < job.size ? "rank " : "peer ") + std::to_string(peer);
}

std::string rank_names(const std::set<int>& ranks) {
  row names;
  for (const int rank : ranks)
    if (names.size() < most_ranks_named) names.push_back(std::to_string(rank));
  const std::size_t more = ranks.size() - names.size();
  return (ranks.size() == 1 ? "rank " : "ranks ") + joined(names, ", ") +
         (more != 0 ? " and " + std::to_string(more) + " more" : "");
}

std::string in_words(const live::job& job, const live::rank& rank, const live::wait& wait) {
  const std::string peer = wait.peer ? peer_name(job, *wait.peer) : "any source";
  const std::string tag = wait.tag ? "tag " + std::to_string(*wait.tag) : "any tag";
  if (wait.what == "recv" || wait.what == "probe") return wait.what + " of " + tag + " from " + peer;
  if (wait.what == "send") return "send of " + tag + " to " + peer;
  if (wait.what == "collective") return "a collective's step with " + peer;
  if (wait.what == "reply") return "a reply from " + peer + " to " + actor_name(rank, wait.actor.value_or(0));
  if (wait.what == "mail") return "credit for mail to actor #" + std::to_string(wait.actor.value_or(0)) + " of " + peer;
  return wait.peer ? wait.what + " with " + peer : wait.what;
}

bool stands_still(const live::rank& rank) {
  return rank.activity != "running" && rank.since_last_turn >= patience;
}

std::set<int> reachable_from(const wait_graph& awaited, int start) {
  std::set<int> seen;
  for (std::vector<int> open{start}; !open.empty();) {
    const auto next = awaited.find(open.back());
    open.pop_back();
    if (next == awaited.end()) continue;
    for (const int rank : next->second)
      if (seen.insert(rank).second) open.push_back(rank);
  }
  return seen;
}

/// Groups of ranks that wait for each other and for no other.
std::set<std::set<int>> circles_in(const wait_graph& awaited) {
  wait_graph reachable;
  for (const auto& [rank, unused] : awaited) reachable[rank] = reachable_from(awaited, rank);
  std::set<std::set<int>> circles;
  for (const auto& entry : reachable) {
    const auto leads_back = [&](int other) {
      return reachable.contains(other) && reachable.at(other).contains(entry.first);
    };
    if (std::ranges::all_of(entry.second, leads_back)) circles.insert(entry.second);
  }
  return circles;
}

}  // namespace

std::string rounded(double amount, double step) {
  const char* prefix = " KMGTPE";
  for (; amount >= 999.5; amount /= step) ++prefix;
  std::array<char, 16> digits{};
  std::snprintf(digits.data(), digits.size(), "%.3g", amount);
  return digits.data() + std::string(*prefix == ' ' ? 0 : 1, *prefix);
}

std::string time_in_words(comm::duration time) {
  if (time < 1s) return std::to_string(time / 1ms) + "ms";
  if (time < 2min) return std::to_string(time / 1s) + "s";
  return time < 2h ? std::to_string(time / 1min) + "min" : std::to_string(time / 1h) + "h";
}

std::string activity_of(const live::rank& rank) {
  if (rank.phase == "held") return "held for a debugger";
  if (rank.activity == "stopped") return "stopped";
  if (rank.phase == "starting") return "waiting for the other ranks to start";
  std::string text = rank.activity;
  if (rank.activity == "handler") text = "in a handler of " + actor_name(rank, rank.actor);
  if (rank.activity == "callback") text = "in a callback";
  if (rank.activity == "away") text = "outside libcomm";
  if (stands_still(rank)) text += " for " + time_in_words(rank.since_last_turn);
  return rank.phase == "working" ? text : rank.phase + " and " + text;
}

row waits_of(const live::job& job, const live::rank& rank) {
  std::map<std::string, int> counts;
  for (const auto& each : rank.waits) ++counts[in_words(job, rank, each)];
  row all;
  for (const auto& [text, count] : counts)
    all.push_back(count == 1 ? text : text + " (" + std::to_string(count) + " times)");
  return all;
}

row holdups_of(const live::job& job) {
  wait_graph sleepers;
  wait_graph waiters;
  for (const auto& rank : job.ranks) {
    const bool hears_anyone = std::ranges::any_of(
        rank.waits, [](const live::wait& each) { return !each.peer && (each.what == "recv" || each.what == "probe"); });
    for (const auto& wait : rank.waits) {
      if (!wait.peer) continue;
      waiters[*wait.peer].insert(rank.number);
      if (rank.activity == "asleep" && stands_still(rank) && !hears_anyone) sleepers[rank.number].insert(*wait.peer);
    }
  }
  row all;
  for (const auto& rank : job.ranks) {
    if (!stands_still(rank) || (rank.activity == "asleep" && !rank.waits.empty())) continue;
    if (const auto found = waiters.find(rank.number); found != waiters.end())
      all.push_back(rank_names({rank.number}) + " is " + activity_of(rank) + ", and is awaited by " +
                    rank_names(found->second));
  }
  for (const auto& circle : circles_in(sleepers))
    all.push_back(rank_names(circle) + (circle.size() == 1 ? " waits for itself" : " wait for each other"));
  return all;
}

}  // namespace app
