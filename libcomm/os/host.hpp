// Facts about the machine and the process.
#pragma once

#include <cstdint>
#include <string>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

std::string host_name();

/// Equal for processes that share a kernel and a network namespace, and so can connect over a Unix socket.
std::uint64_t host_id();

/// Equal for processes on one host that share a PID namespace.
std::uint64_t pid_namespace_id();

/// The CPUs that this process can really use: its affinity, capped by its cgroup's quota.
int usable_cpus();

/// The value of one line of /proc/PID/status; empty if there is none.
std::string process_status(const std::string& pid, const std::string& name);

/// Turns readable when the process ends. Empty where the kernel refuses.
descriptor open_pidfd(int pid);
bool has_ended(const descriptor& pidfd);

}  // namespace comm::detail
