#include "libcomm/bootstrap/rank_info.hpp"

#include <algorithm>
#include <set>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/descriptor_limit.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {

rank_info rank_info::of_self(int rank) {
  rank_info mine{
      wire_version, rank, host_id(), random_value<secret_key>(), {}, cpu_quota::of_self(), process_lineage::of_self()};
  if (::sched_getaffinity(0, sizeof mine.cpus, &mine.cpus) != 0) std::memset(&mine.cpus, 0xff, sizeof mine.cpus);
  return mine;
}

rank_info rank_info::read(bytes_view record, int rank) {
  if (const auto version = byte_reader{record}.get<std::uint32_t>(); version != wire_version) {
    const auto mismatch = wire_mismatch(version);
    throw error{mismatch.code(), "rank " + std::to_string(rank) + ": " + mismatch.message()};
  }
  const auto theirs = byte_reader{record}.get<rank_info>();
  if (record.size() != sizeof theirs || theirs.rank != rank)
    throw error{errc::protocol_error, "what came from rank " + std::to_string(rank) + " is not its introduction"};
  return theirs;
}

void place_on_host(placement& where, const rank_info& mine, std::span<const rank_info> ranks) {
  cpu_set_t local_cpus{};
  std::set<std::uint64_t> cgroups;
  std::int64_t local_quota = 0;
  std::vector<process_lineage> neighbours;
  where.local_rank = where.local_size = 0;
  for (const auto& theirs : ranks) {
    if (theirs.host != mine.host) continue;
    if (theirs.rank < mine.rank) ++where.local_rank;
    if (theirs.rank != mine.rank) neighbours.push_back(theirs.lineage);
    ++where.local_size;
    CPU_OR(&local_cpus, &local_cpus, &theirs.cpus);
    if (cgroups.insert(theirs.quota.cgroup).second)
      local_quota += std::clamp<std::int64_t>(theirs.quota.cpus, 1, CPU_SETSIZE);
  }
  if (may_lack_descriptors(where.size, where.local_size)) raise_descriptor_limit(where.size);
  where.local_cpus = static_cast<int>(std::clamp<std::int64_t>(CPU_COUNT(&local_cpus), 1, local_quota));
  choose_ptracer(neighbours,
                 variable("PMIX_RANK") || variable("PMI_RANK") ? started_by::launcher : started_by::anything);
}

}  // namespace comm::detail
