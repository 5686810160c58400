// Each exposure has a guard word in its owner's memory, which holds a number never used before until it is withdrawn.
// A get reads the guard behind its data, which also proves that the pid is still the same process. The kernel reads and
// writes a peer's memory with plain accesses, so only fences order them.
//
// [intact]  the owner clears the guard and fences before it changes the data; a reader loads the guard after the data.
//           So data that is followed by the guard's number is unchanged.
// [reclaim] a writer announces the guard's number, fences, and reads the guard before each piece; the owner clears the
//           guard, fences, and reads the announcement. So either the writer stays out or the owner sees it.
// [left]    a writer releases its announcement behind its data; the owner fences between seeing that and using
//           the data.
// [exposed] the owner releases the guard's number behind the data.
#pragma once

#include <sys/uio.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

namespace comm::detail::cma {

using word = std::atomic<std::uint64_t>;

/// Peers read `cookie` to check that they can reach this process, and `writing` to reclaim their memory.
struct status_block {
  word cookie;
  word writing;
};

struct process_address {
  std::int64_t pid;
  std::uint64_t pid_namespace;
  std::uint64_t status_block;
  std::uint64_t cookie;
};

struct exposure {
  std::uint64_t memory;
  std::uint64_t guard;
  std::uint64_t number;
  std::uint64_t unused;
};

inline std::uint64_t address_of(const void* place) {
  return reinterpret_cast<std::uintptr_t>(place);
}

inline iovec remote(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

/// Reads one value from another process. Gives 0 or the error number.
template <class T>
int peek(const process_address& from, std::uint64_t address, T& value) {
  const iovec here{&value, sizeof value};
  const iovec there = remote(address, sizeof value);
  const ssize_t size = ::process_vm_readv(static_cast<pid_t>(from.pid), &here, 1, &there, 1, 0);
  if (size < 0) return errno;
  return size == sizeof value ? 0 : EFAULT;
}

}  // namespace comm::detail::cma
