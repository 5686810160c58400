#pragma once

#include <comm/detail/collective_call.hpp>

namespace comm::detail {

/// The vectorised loop of a built-in operation, with the best vector width for this CPU. Null if there is none.
combine_function* find_kernel(reduction operation, scalar type) noexcept;

}  // namespace comm::detail
