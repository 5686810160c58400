// Tests whose ranks are root actors.
#pragma once

#include <comm/actors.hpp>

#include "tests/support/ranks.hpp"

namespace comm::test {

/// Runs `root` under `comm::run` in every rank, which must end well.
template <class... Blocks, class Root>
std::optional<outcome> in_roots(const ranks_options& options, Root root) {
  return in_processes(options, [&] { CHECK(comm::run<Blocks...>(run_options{}, root) == 0); });
}

}  // namespace comm::test
