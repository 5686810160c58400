#pragma once

#include <string_view>

namespace comm::detail {

/// False if comm-run says that another rank has reported `text`. True without comm-run, or if it cannot be asked.
bool is_first_to_report(std::string_view text) noexcept;

}  // namespace comm::detail
