#pragma once

#include <comm/detail/collective_call.hpp>

namespace comm::detail {

/// The vectorised loop of a built-in operation, for the widest vectors that pay on this CPU. Null if there is none.
combine_function* find_kernel(reduction operation, scalar type) noexcept;

}  // namespace comm::detail
