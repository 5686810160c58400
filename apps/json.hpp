// The little JSON that the tools write. Values are already JSON text.
#pragma once

#include <array>
#include <cstdio>
#include <optional>

#include "table.hpp"

namespace app::json {

inline std::string text(const std::string& letters) {
  std::string result = "\"";
  for (const char letter : letters) {
    std::array<char, 8> escaped{letter};
    if (const auto code = static_cast<unsigned char>(letter); code < ' ' || letter == '"' || letter == '\\')
      std::snprintf(escaped.data(), escaped.size(), "\\u%04x", code);
    result += escaped.data();
  }
  return result + '"';
}

inline std::string text_or_null(const std::string& letters) {
  return letters.empty() ? "null" : text(letters);
}

template <class Number>
std::string number_or_null(const std::optional<Number>& value) {
  return value ? std::to_string(*value) : "null";
}

template <class Item, class Describe>
std::string list(const std::vector<Item>& items, Describe describe) {
  row values;
  for (const auto& each : items) values.push_back(describe(each));
  return "[" + joined(values, ", ") + "]";
}

inline std::string texts(const row& items) {
  return list(items, text);
}

inline std::string object(const std::vector<std::pair<std::string, std::string>>& fields) {
  row items;
  for (const auto& [name, value] : fields) items.push_back(text(name) + ": " + value);
  return "{" + joined(items, ", ") + "}";
}

}  // namespace app::json
