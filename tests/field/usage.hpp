// What this process uses, and limits on it.
#pragma once

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "tests/support/sanitizer.hpp"

namespace comm::test {

/// Says so if a test has to be skipped.
inline bool can_limit_memory() {
  if (is_sanitized) MESSAGE("skipped: a sanitizer cannot run with a limit on its address space");
  return !is_sanitized;
}

/// Says so if a check has to be skipped.
inline bool can_measure_use() {
  if (is_sanitized) MESSAGE("skipped: the bounds on memory and CPU time, which a sanitizer distorts");
  return !is_sanitized;
}

/// The first figure is the address space, and the second what is resident.
inline std::pair<std::int64_t, std::int64_t> memory_in_use() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  REQUIRE((std::ifstream{"/proc/self/statm"} >> mapped >> resident));
  return {mapped * ::getpagesize(), resident * ::getpagesize()};
}

inline std::chrono::nanoseconds cpu_time() {
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

inline void lower_limit(decltype(RLIMIT_AS) resource, rlim_t value) {
  rlimit limit{};
  REQUIRE(::getrlimit(resource, &limit) == 0);
  limit.rlim_cur = value;
  REQUIRE(::setrlimit(resource, &limit) == 0);
}

}  // namespace comm::test
