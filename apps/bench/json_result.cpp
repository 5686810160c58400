#include "bench/json_result.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "json.hpp"

namespace bench {
namespace {

/// Whole numbers, such as a count of descriptors, stay integers.
app::json rounded(double value, int digits) {
  std::array<char, 32> text{};
  const auto end = std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::general, digits).ptr;
  std::from_chars(text.data(), end, value);
  if (std::abs(value) < 1e15 && value == std::trunc(value)) return static_cast<std::int64_t>(value);
  return value;
}

}  // namespace

std::string to_json(const result& measured, int digits) {
  app::json object;
  object["test"] = measured.test;
  if (!measured.api.empty()) object["api"] = measured.api;
  object["ranks"] = measured.ranks;
  object["bytes"] = measured.bytes;
  for (const auto& [name, value] : measured.values) object[name] = rounded(value, digits);
  return app::to_text(object);
}

}  // namespace bench
