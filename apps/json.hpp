// JSON output of the tools. nlohmann-json compiles slowly, so each program includes this in one source file only.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace app {

/// Keeps an object's keys in the order they were added.
using json = nlohmann::ordered_json;

/// All on one line, unless `indent` is given. Invalid UTF-8 becomes U+FFFD.
inline std::string to_text(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

inline json or_null(const std::string& text) {
  return text.empty() ? json() : json(text);
}

template <class Value>
json or_null(const std::optional<Value>& value) {
  return value ? json(*value) : json();
}

template <class Items, class Describe>
json array_of(const Items& items, Describe describe) {
  json values = json::array();
  for (const auto& each : items) values.push_back(describe(each));
  return values;
}

}  // namespace app
