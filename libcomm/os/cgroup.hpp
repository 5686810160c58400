#pragma once

#include <cstdint>
#include <filesystem>

namespace comm::detail {

struct cpu_quota {
  /// Equal for the processes of a host that share the quota. 0 without one.
  std::uint64_t cgroup;
  /// Whole CPUs, from 1 to the machine's count.
  std::int64_t cpus;

  /// The tightest quota of this process's cgroup and those above it. /proc and /sys are looked for under `root`.
  static cpu_quota of_self(const std::filesystem::path& root = "/");
};

}  // namespace comm::detail
