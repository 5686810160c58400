// Reads the launchers' environment variables, and formats ranks for error messages.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <comm/detail/bytes.hpp>

#include "libcomm/units.hpp"

namespace comm::detail {

inline constexpr int max_job_size = 1 << 20;

/// Nothing if it is unset or blank.
std::optional<std::string> variable(const char* name);

/// Throws `comm::error` unless the variable holds a number from `low` to `high`.
int number_variable(const char* name, int low, int high);

std::string to_hex(bytes_view data);
std::optional<bytes> from_hex(std::string_view text);

/// "rank 3" or "ranks 1, 4-7", from numbers in rising order.
std::string name_ranks(const std::vector<int>& ranks);

/// The error message for ranks that did not join within `limit`.
std::string late_ranks_text(const std::vector<int>& missing, std::string_view limit);

}  // namespace comm::detail
