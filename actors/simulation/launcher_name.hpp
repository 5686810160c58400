#pragma once

#include <string_view>

namespace comm::detail {

/// The `placement::launcher` of a simulated rank, which must start no thread and read no real clock.
inline constexpr std::string_view simulated_launcher = "simulation";

}  // namespace comm::detail
