#include "libcomm/os/descriptor_limit.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace comm::detail {

bool may_lack_descriptors(int ranks, int local_ranks) {
  // The limit also holds for all that the user's processes have in flight: two for each local rank's hello to another.
  const rlim_t needed = std::max(rlim_t{4} * ranks, rlim_t{2} * local_ranks * (local_ranks - 1));
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && needed > limit.rlim_cur / 2;
}

void raise_descriptor_limit(int ranks) {
  // The hard limit can be a billion, which is too slow for programs that close every possible descriptor.
  const rlim_t wanted = 16384 + rlim_t{16} * ranks;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace comm::detail
