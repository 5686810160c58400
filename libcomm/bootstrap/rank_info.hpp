// What the ranks tell each other about themselves where no launcher does.
#pragma once

#include <sched.h>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/os/cgroup.hpp"
#include "libcomm/os/ptracer.hpp"

namespace comm::detail {

struct rank_info {
  std::uint32_t version;
  std::int32_t rank;
  std::uint64_t host;
  /// A founder's share of the job's key.
  secret_key share;
  cpu_set_t cpus;
  cpu_quota quota;
  process_lineage lineage;

  static rank_info of_self(int rank);
  /// Throws `comm::error` unless `record` is that of `rank`, in this wire version.
  static rank_info read(bytes_view record, int rank);
};

/// Fills in the local fields of `where`, and prepares the process for its neighbours: it chooses the ptracer, and
/// raises the descriptor limit if need be. `ranks` includes `mine`.
void place_on_host(placement& where, const rank_info& mine, std::span<const rank_info> ranks);

}  // namespace comm::detail
