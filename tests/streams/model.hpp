// What a stream job must give, worked out in one loop without libcomm.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace comm::test {

/// Times are in milliseconds.
struct event {
  std::int64_t id = 0;
  std::int64_t time = 0;
  int key = 0;
};

using events = std::vector<event>;

enum class question { sliding, session, count, timers, reduce, two_windows, window_join, interval_join };

struct query {
  question what = question::sliding;
  /// A window's size, a gap or a count; an interval's reach into the future.
  std::int64_t size = 1;
  /// A window's slide; the size of the second windows; an interval's reach into the past.
  std::int64_t step = 1;
  std::int64_t lateness = 0;
};

/// How many events, and the sum of their ids.
using total = std::pair<std::int64_t, std::int64_t>;

std::int64_t round_down(std::int64_t time, std::int64_t period);
std::string row(const char* kind, std::initializer_list<std::int64_t> numbers);

/// Adds the ids of those that are too far behind the newest before them.
void find_late(const events& partition, std::int64_t lateness, std::set<std::int64_t>& late);
/// Sorted. Only a join tells the two streams apart.
std::vector<std::string> answer(const query& asked, const events& left, const events& right);

}  // namespace comm::test
