// Text in columns.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace app {

using row = std::vector<std::string>;

inline std::string joined(const row& items, const std::string& separator) {
  std::string text;
  for (const auto& each : items) text += (text.empty() ? "" : separator) + each;
  return text;
}

inline std::string or_dash(const std::string& text) {
  return text.empty() ? "-" : text;
}

/// No row may be longer than the first.
inline std::vector<std::string> table_lines(const std::vector<row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const row& each : rows)
    for (std::size_t i = 0; i < each.size(); ++i) widths[i] = std::max(widths[i], each[i].size());
  std::vector<std::string> lines;
  for (const row& each : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < each.size(); ++i) line += each[i] + std::string(widths[i] - each[i].size() + 2, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace app
