// Text as people write it in settings: names in any case, sizes and times with units.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <comm/settings.hpp>

namespace comm::detail {

std::string trimmed(std::string_view text);
/// Lower case, without white space.
std::string folded(std::string_view text);
/// The trimmed, non-empty items of a comma-separated list.
std::vector<std::string> split_list(std::string_view text);
std::string joined(const std::vector<std::string>& items, std::string_view separator);

template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (failure != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// "512", "64K", "1.5MiB", "2 GB": every unit is a power of 1024.
std::optional<std::size_t> parse_size(std::string_view text);
/// "5s", "1.5 ms", "2min"; a unit is needed unless the number is 0. It saturates at `longest_delay`.
std::optional<duration> parse_duration(std::string_view text);
std::string format_size(std::size_t bytes);
std::string format_duration(duration time);

}  // namespace comm::detail
