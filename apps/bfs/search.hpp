#pragma once

#include <chrono>
#include <optional>

#include "bfs/graph.hpp"

namespace bfs {

struct result {
  std::vector<level> levels;
  std::chrono::duration<double> took{};
};

/// Runs this process as a rank, and gives the exit code. Only rank 0 gets `found`.
int search_on_ranks(const graph& edges, std::optional<result>& found);

}  // namespace bfs
