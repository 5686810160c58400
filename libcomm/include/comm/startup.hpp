#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace comm {

/// Starts a job inside a program whose processes already know each other, such as an MPI program.
struct startup {
  /// This process's, from 0.
  int rank = 0;
  /// The number of ranks.
  int size = 1;
  /// Copies each rank's `mine` into `all`, in rank order, as `MPI_Allgather` does. `mine` has the same length on
  /// every rank. It is called a few times by the job's constructor, on its thread, and carries the job's key.
  /// What it throws leaves that constructor.
  std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)> allgather{};
};

}  // namespace comm
