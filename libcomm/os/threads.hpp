#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace comm::detail {

struct thread_activity {
  /// Threads that compute, sleep for a time or do I/O, as opposed to waiting for another thread.
  std::size_t working = 0;
  /// The CPU time that those have used, in nanoseconds.
  std::uint64_t cpu_time = 0;
};

/// What the kernel shows of this process's threads of that name.
thread_activity activity_of_threads(std::string_view name);

}  // namespace comm::detail
