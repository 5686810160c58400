// What the cases under the strict layer share.
#pragma once

#include <doctest/doctest.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include "tests/net/memory_rig.hpp"
#include "tests/net/strict_layer.hpp"

namespace comm::test {

inline constexpr int verbs_modes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

inline strict_layer& layer() {
  return strict_layer::instance();
}

inline strict_rules verbs() {
  return {.providers = {{"verbs;ofi_rxm"}}, .mr_mode = verbs_modes, .key_size = 4};
}

/// For a node that is left to choose its provider.
inline node_options unasked(node_options options = {}) {
  options.config.ofi_provider = {};
  return options;
}

/// Runs two nodes under the rules, and checks that they broke none and left nothing open.
void under(const strict_rules& rules, const node_options& options, const std::function<void(node&, node&)>& body);

}  // namespace comm::test
