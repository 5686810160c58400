// Lists the real provider's devices under the names of `strict_rules::providers`.
#pragma once

#include <rdma/fabric.h>

namespace comm::test {

/// Frees `real`. `wanted` is the start of a provider's name, or null for all.
fi_info* pretended_list(fi_info* real, const char* wanted);
/// What the real provider must be given in place of a pretended one's attributes.
fi_fabric_attr undisguised(fi_fabric_attr attributes);

}  // namespace comm::test
