#include "libcomm/bootstrap/environment.hpp"

#include <cstdlib>

#include "libcomm/units.hpp"

namespace comm::detail {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  auto text = trimmed(value == nullptr ? "" : value);
  if (text.empty()) return std::nullopt;
  return text;
}

int number_variable(const char* name, int low, int high) {
  const auto text = variable(name);
  if (const auto value = parse_number<int>(text.value_or("")); value && *value >= low && *value <= high) return *value;
  throw error{errc::invalid_argument, name + (text ? "=\"" + *text + "\" is not valid" : " is not set") +
                                          ": expected a number from " + std::to_string(low) + " to " +
                                          std::to_string(high)};
}

std::string to_hex(bytes_view data) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const auto byte : data) {
    text += digits[std::to_integer<unsigned>(byte) / 16];
    text += digits[std::to_integer<unsigned>(byte) % 16];
  }
  return text;
}

std::optional<bytes> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  bytes data;
  for (; !text.empty(); text.remove_prefix(2)) {
    const auto value = parse_number<std::uint8_t>(text.substr(0, 2), 16);
    if (!value) return std::nullopt;
    data.push_back(std::byte{*value});
  }
  return data;
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(std::to_string(ranks[first]));
    if (last != first) runs.back().append("-").append(std::to_string(ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + joined(runs, ", ");
}

std::string late_ranks_text(const std::vector<int>& missing, std::string_view limit) {
  return name_ranks(missing) + " did not join the job within " + std::string{limit} + " (COMM_START_TIMEOUT)";
}

}  // namespace comm::detail
