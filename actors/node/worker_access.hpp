#pragma once

#include <comm/worker.hpp>

namespace comm::detail {

struct worker_access {
  static worker make(std::shared_ptr<node> home) noexcept { return worker{std::move(home)}; }
  static node& node_of(const worker& handle) noexcept { return *handle.node_; }
};

}  // namespace comm::detail
