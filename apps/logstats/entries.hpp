// The items of comm-logstats' pipeline.
#pragma once

#include <fstream>

#include <comm/pipeline.hpp>

#include "logstats/access_log.hpp"

namespace logstats {

/// A line that is not blank.
struct entry {
  [[nodiscard]] bool is_readable() const { return status >= 0; }

  sys_seconds time;
  std::uint64_t bytes = 0;
  int status = -1;
  /// For one that is not readable: its log, and its offset there.
  std::uint32_t log = 0;
  std::uint64_t offset = 0;
  /// 0 if that takes counting.
  std::uint64_t number = 0;
};

template <class Inspector>
auto inspect(Inspector& f, entry& x) {
  return comm::fields(f, x, x.time, x.bytes, x.status, x.log, x.offset, x.number);
}

template <class Inspector>
auto inspect(Inspector& f, traffic& x) {
  return comm::fields(f, x, x.requests, x.bytes);
}

inline constexpr auto read_entry = [](const comm::line& next, comm::emitter<entry>& emit) {
  if (const auto found = parse_request(next.text))
    emit({found->time, found->bytes, found->status});
  else if (!is_blank(next.text))
    emit({.log = static_cast<std::uint32_t>(next.file), .offset = next.offset, .number = next.number});
};

inline constexpr auto traffic_of = [](const entry& line) { return traffic{1, line.bytes}; };

struct unreadable_lines {
  static unreadable_lines of(const entry& line) { return {1, {line.log, line.offset, line.number}}; }
  friend unreadable_lines operator+(const unreadable_lines& a, const unreadable_lines& b) {
    return {a.count + b.count, std::min(a.first, b.first)};
  }

  [[nodiscard]] std::string describe(const std::vector<std::string>& logs) const {
    auto [log, offset, number] = first;
    if (number == 0) {
      std::ifstream in{logs[log], std::ios::binary};
      for (std::uint64_t at = 0; in && at <= offset; at += in.gcount(), ++number)
        in.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    }
    return std::to_string(count) + (count == 1 ? " line is" : " lines are") +
           " not in the Common or the Combined Log Format, and left out; the first is " +
           (logs[log] == "-" ? "standard input" : logs[log]) + ':' + std::to_string(number);
  }

  std::uint64_t count = 0;
  /// Its log, its offset and its number.
  std::tuple<std::uint32_t, std::uint64_t, std::uint64_t> first;
};

template <class Inspector>
auto inspect(Inspector& f, unreadable_lines& x) {
  return comm::fields(f, x, x.count, x.first);
}

}  // namespace logstats
