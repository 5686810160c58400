// Reads a line of the Common or the Combined Log Format, and writes a row of the result.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace logstats {

using std::chrono::seconds;
using std::chrono::sys_seconds;

struct request {
  sys_seconds time;
  std::uint64_t bytes = 0;
  int status = 0;
};

[[noreturn]] inline void refuse_overflow() {
  throw std::overflow_error{"a window has more than 2^64 bytes"};
}

struct traffic {
  friend traffic operator+(traffic a, traffic b) {
    if (a.bytes + b.bytes < a.bytes) refuse_overflow();
    return {a.requests + b.requests, a.bytes + b.bytes};
  }

  std::uint64_t requests = 0;
  std::uint64_t bytes = 0;
};

namespace parsing {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t stamp_size = std::string_view{"[10/Oct/2000:13:55:36 -0700] \""}.size();

// What each line passes through is inlined by force. An optional that GCC returns in memory stalls the caller's load.

[[gnu::always_inline]] inline bool is_digit(char each) {
  return each >= '0' && each <= '9';
}

/// Above 9999 unless both are digits.
[[gnu::always_inline]] inline unsigned two_digits(const char* at) {
  return is_digit(at[0]) && is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : 10000;
}

[[gnu::always_inline]] inline unsigned month_named(const char* at) {
  constexpr std::string_view names = "JanFebMarAprMayJunJulAugSepOctNovDec";
  for (unsigned month = 0; month < 12; ++month)
    if (names[3 * month + 2] == at[2] && names[3 * month + 1] == at[1] && names[3 * month] == at[0]) return month + 1;
  return 0;
}

/// `text` starts with the bracket.
[[gnu::always_inline]] inline std::optional<sys_seconds> time_at(std::string_view text) {
  using namespace std::chrono;
  const char* at = text.data();
  if (text.size() < stamp_size || at[3] != '/' || at[7] != '/' || at[12] != ':' || at[15] != ':' || at[18] != ':' ||
      at[21] != ' ' || (at[22] != '+' && at[22] != '-') || at[27] != ']' || at[28] != ' ' || at[29] != '"') [[unlikely]]
    return std::nullopt;
  const unsigned year_number = two_digits(at + 8) * 100 + two_digits(at + 10);
  const unsigned day_number = two_digits(at + 1);
  const unsigned hour = two_digits(at + 13);
  const unsigned minute = two_digits(at + 16);
  const unsigned second = two_digits(at + 19);
  const unsigned zone_hours = two_digits(at + 23);
  const unsigned zone_minutes = two_digits(at + 25);
  if (year_number < 1900 || year_number > 2100 || day_number > 31 || hour > 23 || minute > 59 || second > 60 ||
      zone_hours > 23 || zone_minutes > 59) [[unlikely]]
    return std::nullopt;
  const year_month_day date{year{static_cast<int>(year_number)}, month{month_named(at + 4)}, day{day_number}};
  if (!date.ok()) return std::nullopt;
  const minutes zone{zone_hours * 60 + zone_minutes};
  return sys_days{date} + seconds{hour * 3600 + minute * 60 + second} + (at[22] == '-' ? zone : -zone);
}

/// Reads ` STATUS SIZE` into `found`, and gives what follows.
[[gnu::always_inline]] inline std::optional<std::string_view> read_answer(std::string_view text, request& found) {
  if (text.size() < 6 || text[0] != ' ' || !is_digit(text[1]) || two_digits(&text[2]) > 99 || text[4] != ' ')
    return std::nullopt;
  found.status = (text[1] - '0') * 100 + static_cast<int>(two_digits(&text[2]));
  found.bytes = 0;
  std::size_t end = 5;
  for (; end < text.size() && end < 5 + 18 && is_digit(text[end]); ++end)
    found.bytes = found.bytes * 10 + (text[end] - '0');
  if (end == 5 && text[end++] != '-') return std::nullopt;
  if (end < text.size() && text[end] != ' ' && text[end] != '\t') return std::nullopt;
  return text.substr(end);
}

inline bool is_escaped(std::string_view text, std::size_t quote) {
  return (quote - text.find_last_not_of('\\', quote - 1)) % 2 == 0;
}

/// As after `cat` of a log that lacks its last newline. Counting only the first would lose the second.
inline bool has_second_record(std::string_view rest) {
  for (std::size_t open = rest.find('['); open != npos; open = rest.find('[', open + 1))
    if (time_at(rest.substr(open))) return true;
  return false;
}

}  // namespace parsing

inline bool is_blank(std::string_view line) {
  return line.find_first_not_of(" \t\r") == parsing::npos;
}

[[gnu::always_inline]] inline std::optional<request> parse_request(std::string_view line) {
  using namespace parsing;
  // The host and the user may have brackets too.
  std::optional<sys_seconds> time;
  std::size_t open = line.find('[');
  while (open != npos && !(time = time_at(line.substr(open)))) open = line.find('[', open + 1);
  if (!time) return std::nullopt;

  // Not every server escapes quotes. So the request ends at a quote that a status and a size follow, and rather at one
  // that is not escaped and behind which the line ends or has the next quoted field.
  request best;
  int best_merit = -1;
  for (std::size_t quote = line.find('"', open + stamp_size); quote != npos; quote = line.find('"', quote + 1)) {
    request found{*time};
    const auto rest = read_answer(line.substr(quote + 1), found);
    if (!rest) continue;
    if (best_merit < 0 && has_second_record(*rest)) return std::nullopt;
    const int merit = (is_escaped(line, quote) ? 0 : 2) + (rest->empty() || rest->starts_with(" \"") ? 1 : 0);
    if (merit <= best_merit) continue;
    best = found;
    best_merit = merit;
    if (merit == 3) break;
  }
  if (best_merit < 0) return std::nullopt;
  return best;
}

inline sys_seconds window_of(sys_seconds time, seconds size) {
  return time - (time.time_since_epoch() % size + size) % size;
}

inline std::string format_row(sys_seconds start, int status, traffic sum) {
  using namespace std::chrono;
  const year_month_day date{floor<days>(start)};
  const hh_mm_ss time{start - floor<days>(start)};
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "%04d-%02u-%02uT%02d:%02d:%02dZ %03d %ju %ju", int{date.year()},
                unsigned{date.month()}, unsigned{date.day()}, static_cast<int>(time.hours().count()),
                static_cast<int>(time.minutes().count()), static_cast<int>(time.seconds().count()), status,
                std::uintmax_t{sum.requests}, std::uintmax_t{sum.bytes});
  return text.data();
}

}  // namespace logstats
