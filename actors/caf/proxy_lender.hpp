#pragma once

#include <caf/proxy_registry.hpp>

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {

/// Gives libcomm's proxies to CAF's own code for loading handles.
class proxy_lender final : public caf::proxy_registry::backend {
public:
  explicit proxy_lender(codec_context& home) : home_{home} {}

  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override {
    return home_.handle_of({worker_of(node), id});
  }
  void set_last_hop(caf::node_id* /*node*/) override {}

private:
  codec_context& home_;
};

}  // namespace comm::detail::compat
