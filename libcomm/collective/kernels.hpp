#pragma once

#include <comm/detail/collective_call.hpp>

namespace comm::detail {

/// Its result is 0 or 1, also for a value that is combined with no other.
constexpr bool is_logical(reduction operation) noexcept {
  return operation == reduction::logical_and || operation == reduction::logical_or;
}

/// The vectorised loop of a built-in operation, with the best vector width for this CPU. Null if there is none.
combine_function* find_kernel(reduction operation, scalar type) noexcept;

}  // namespace comm::detail
