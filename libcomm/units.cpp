#include "libcomm/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>

namespace comm::detail {
namespace {

struct unit {
  std::string_view name;
  std::uint64_t factor;
};

// Largest first, which is the order that formatting tries.
constexpr std::array<unit, 5> size_units{
    {{"TiB", 1ULL << 40}, {"GiB", 1ULL << 30}, {"MiB", 1ULL << 20}, {"KiB", 1ULL << 10}, {"", 1}}};
constexpr std::array<unit, 6> time_units{{{"h", 3'600'000'000'000},
                                          {"min", 60'000'000'000},
                                          {"s", 1'000'000'000},
                                          {"ms", 1'000'000},
                                          {"us", 1'000},
                                          {"ns", 1}}};

bool is_space(char c) {
  return std::isspace(static_cast<unsigned char>(c)) != 0;
}

struct quantity {
  double number;
  std::string suffix;

  [[nodiscard]] std::optional<std::uint64_t> times(std::uint64_t factor) const {
    const double value = number * static_cast<double>(factor);
    if (value >= 0x1p62) return std::nullopt;
    return static_cast<std::uint64_t>(std::round(value));
  }
};

std::optional<quantity> parse_quantity(std::string_view raw) {
  const std::string text = trimmed(raw);
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) == 0) return std::nullopt;
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, problem] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (problem != std::errc{}) return std::nullopt;
  return quantity{number, folded({rest, end})};
}

std::string format(std::uint64_t value, std::span<const unit> units) {
  if (value == 0) return "0";
  const auto fit = std::find_if(units.begin(), units.end(), [&](const unit& u) { return value % u.factor == 0; });
  return std::to_string(value / fit->factor) + std::string{fit->name};
}

}  // namespace

std::string trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return std::string{text};
}

std::string folded(std::string_view text) {
  std::string result;
  for (const char c : text)
    if (!is_space(c)) result += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const auto comma = std::min(text.find(','), text.size());
    if (auto item = trimmed(text.substr(0, comma)); !item.empty()) items.push_back(std::move(item));
    text.remove_prefix(std::min(comma + 1, text.size()));
  }
  return items;
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const auto& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::optional<std::size_t> parse_size(std::string_view text) {
  const auto amount = parse_quantity(text);
  if (!amount || (amount->suffix.empty() && amount->number != std::floor(amount->number))) return std::nullopt;
  for (const auto& [name, factor] : size_units) {
    const std::string letter = folded(name.substr(0, 1));
    if (amount->suffix == letter || amount->suffix == letter + "b" || amount->suffix == folded(name))
      return amount->times(factor);
  }
  return std::nullopt;
}

std::optional<duration> parse_duration(std::string_view text) {
  const auto amount = parse_quantity(text);
  if (!amount) return std::nullopt;
  if (amount->number == 0 && amount->suffix.empty()) return duration{};
  for (const auto& [name, factor] : time_units)
    if (amount->suffix == name) return bounded(duration{amount->times(factor).value_or(longest_delay.count())});
  return std::nullopt;
}

std::string format_size(std::size_t bytes) {
  return format(bytes, size_units);
}

std::string format_duration(duration time) {
  if (time < duration{}) return std::to_string(time.count()) + "ns";
  return format(static_cast<std::uint64_t>(time.count()), time_units);
}

}  // namespace comm::detail
