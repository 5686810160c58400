#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace comm::detail::compat {

/// The types of CAF's groups, streams and timers, which it acts on without a look at their values.
inline bool is_machinery(std::string_view name) {
  constexpr std::array<std::string_view, 6> names{"@downstream_msg",  "@group",   "@group_down",
                                                  "@open_stream_msg", "@timeout", "@upstream_msg"};
  return std::ranges::count(names, name) != 0;
}

/// CAF cannot be left to load these by itself. It prints a duration by taking its unit for an index.
inline bool is_unchecked(std::string_view name) {
  return is_machinery(name) || name == "@duration";
}

}  // namespace comm::detail::compat
