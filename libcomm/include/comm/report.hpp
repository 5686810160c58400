// Errors that every rank of a job runs into, such as a bad flag.
#pragma once

#include <string_view>

namespace comm {

/// Writes `line` and a newline to standard error, unless another rank under the same comm-run has reported the same
/// text. It needs no job, and waits for no other rank.
void report_once(std::string_view line) noexcept;

}  // namespace comm
