// A label names one keyed actor in a job: its kind, a zero, and its key.
#pragma once

#include "libcomm/membership/shard_map.hpp"

namespace comm::detail {

using shard_id = std::uint16_t;

inline constexpr std::size_t longest_kind_name = 255;
inline constexpr std::size_t longest_key = 4096;
inline constexpr std::size_t longest_label = longest_kind_name + 1 + longest_key;

inline std::string label_for(std::string_view kind, std::string_view key) {
  return std::string{kind}.append(1, '\0').append(key);
}

inline std::string_view kind_in(std::string_view label) noexcept {
  return label.substr(0, label.find('\0'));
}

inline std::string_view key_in(std::string_view label) noexcept {
  return label.substr(std::min(kind_in(label).size() + 1, label.size()));
}

inline shard_id shard_of(std::string_view label) noexcept {
  return static_cast<shard_id>(hash_key(label) % shard_count);
}

/// For errors, such as `account "alice"`.
inline std::string describe_label(std::string_view label) {
  constexpr std::size_t longest_shown = 80;
  const std::string_view key = key_in(label);
  std::string text{kind_in(label)};
  if (!key.empty()) text.append(" \"").append(key.substr(0, longest_shown)).append("\"");
  return text;
}

}  // namespace comm::detail
