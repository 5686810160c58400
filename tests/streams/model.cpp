#include "tests/streams/model.hpp"

#include <algorithm>
#include <map>

namespace comm::test {
namespace {

using rows = std::vector<std::string>;
/// By start and key.
using windows = std::map<std::pair<std::int64_t, int>, total>;

void add(total& sum, total more) {
  sum = {sum.first + more.first, sum.second + more.second};
}

std::vector<std::int64_t> starts_of(std::int64_t time, std::int64_t size, std::int64_t slide) {
  std::vector<std::int64_t> starts;
  for (std::int64_t start = round_down(time, slide); start + size > time; start -= slide) starts.push_back(start);
  return starts;
}

windows sliding_windows(const events& all, std::int64_t size, std::int64_t slide) {
  windows found;
  for (const event& each : all)
    for (const std::int64_t start : starts_of(each.time, size, slide)) add(found[{start, each.key}], {1, each.id});
  return found;
}

rows rows_of(const windows& all, std::int64_t size) {
  rows found;
  for (const auto& [label, sum] : all)
    found.push_back(row("window", {label.first, label.first + size, label.second, sum.first, sum.second}));
  return found;
}

rows sessions(events all, std::int64_t gap) {
  std::ranges::sort(all, {}, [](const event& each) { return std::pair{each.key, each.time}; });
  rows found;
  for (std::size_t first = 0, next = 0; first < all.size(); first = next) {
    total sum{1, all[first].id};
    for (++next; next < all.size() && all[next].key == all[first].key && all[next].time < all[next - 1].time + gap;
         ++next)
      add(sum, {1, all[next].id});
    found.push_back(row("window", {all[first].time, all[next - 1].time + gap, all[first].key, sum.first, sum.second}));
  }
  return found;
}

rows by_key(const query& asked, const events& all) {
  std::map<int, total> sums;
  for (const event& each : all) add(sums[each.key], {1, each.id});
  rows found;
  for (const auto& [key, sum] : sums) {
    if (asked.what == question::reduce) found.push_back(row("sum", {key, sum.first, sum.second}));
    for (std::int64_t left = sum.first; asked.what == question::count && left > 0; left -= asked.size)
      found.push_back(row("count", {key, std::min(left, asked.size)}));
  }
  return found;
}

rows joined(const query& asked, const events& left, const events& right) {
  const auto fit = [&](const event& a, const event& b) {
    if (asked.what == question::interval_join) return b.time >= a.time - asked.step && b.time <= a.time + asked.size;
    const auto has_b = [&](std::int64_t start) { return b.time >= start && b.time < start + asked.size; };
    return std::ranges::any_of(starts_of(a.time, asked.size, asked.step), has_b);
  };
  const std::int64_t reach = asked.size + asked.step;
  rows found;
  for (const event& a : left)
    for (const event& b : right)
      if (a.key == b.key && a.time - b.time <= reach && b.time - a.time <= reach && fit(a, b))
        found.push_back(row("pair", {a.id, b.id}));
  return found;
}

rows unsorted_answer(const query& asked, const events& left, const events& right) {
  events all = left;
  all.insert(all.end(), right.begin(), right.end());
  switch (asked.what) {
    case question::sliding: return rows_of(sliding_windows(all, asked.size, asked.step), asked.size);
    case question::timers: return rows_of(sliding_windows(all, asked.size, asked.size), asked.size);
    case question::session: return sessions(all, asked.size);
    case question::count:
    case question::reduce: return by_key(asked, all);
    case question::window_join:
    case question::interval_join: return joined(asked, left, right);
    case question::two_windows: break;
  }
  // A window's result has the time of its last moment.
  windows second;
  for (const auto& [label, sum] : sliding_windows(all, asked.size, asked.size))
    add(second[{round_down(label.first + asked.size - 1, asked.step), label.second % 2}], sum);
  return rows_of(second, asked.step);
}

}  // namespace

std::int64_t round_down(std::int64_t time, std::int64_t period) {
  return time - (time % period + period) % period;
}

std::string row(const char* kind, std::initializer_list<std::int64_t> numbers) {
  std::string text = kind;
  for (const std::int64_t each : numbers) text += ' ' + std::to_string(each);
  return text;
}

void find_late(const events& partition, std::int64_t lateness, std::set<std::int64_t>& late) {
  std::int64_t newest = partition.empty() ? 0 : partition[0].time;
  for (const event& each : partition) {
    if (each.time < newest - lateness) late.insert(each.id);
    newest = std::max(newest, each.time);
  }
}

std::vector<std::string> answer(const query& asked, const events& left, const events& right) {
  rows found = unsorted_answer(asked, left, right);
  std::ranges::sort(found);
  return found;
}

}  // namespace comm::test
