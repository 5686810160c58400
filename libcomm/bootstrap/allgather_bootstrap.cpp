#include "libcomm/bootstrap/allgather_bootstrap.hpp"

#include <sched.h>

#include <algorithm>
#include <set>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/cgroup.hpp"
#include "libcomm/os/descriptor_limit.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/os/ptracer.hpp"

namespace comm::detail {
namespace {

struct rank_info {
  std::uint32_t version;
  std::int32_t rank;
  std::uint64_t host;
  secret_key share;
  cpu_set_t cpus;
  cpu_quota quota;
  process_lineage lineage;
};

rank_info read_rank_info(bytes_view record, int rank) {
  if (const auto version = byte_reader{record}.get<std::uint32_t>(); version != wire_version) {
    const auto mismatch = wire_mismatch(version);
    throw error{mismatch.code(), "rank " + std::to_string(rank) + ": " + mismatch.message()};
  }
  const auto theirs = byte_reader{record}.get<rank_info>();
  if (record.size() != sizeof theirs || theirs.rank != rank)
    throw error{errc::protocol_error, "what came from rank " + std::to_string(rank) + " is not its introduction"};
  return theirs;
}

}  // namespace

std::vector<bytes> allgather_bootstrap::exchange(bytes_view record) {
  check_record_size(record);
  auto records = allgather(record);
  disconnect();
  return records;
}

void allgather_bootstrap::exchange_rank_info(std::string launcher, int rank, int size, const secret_key& secret) {
  where_ = {.rank = rank, .size = size, .local_size = 0, .job_key = secret, .launcher = std::move(launcher)};
  rank_info mine{
      wire_version, rank, host_id(), random_value<secret_key>(), {}, cpu_quota::of_self(), process_lineage::of_self()};
  if (::sched_getaffinity(0, sizeof mine.cpus, &mine.cpus) != 0) std::memset(&mine.cpus, 0xff, sizeof mine.cpus);

  const auto records = allgather(bytes_of(mine));
  cpu_set_t local_cpus{};
  std::set<std::uint64_t> cgroups;
  std::int64_t local_quota = 0;
  std::vector<process_lineage> neighbours;
  for (int other = 0; other < size; ++other) {
    const auto theirs = read_rank_info(records.at(other), other);
    where_.job_key = prove(where_.job_key, "job key", {bytes_of(theirs.share)});
    if (theirs.host != mine.host) continue;
    if (other < rank) ++where_.local_rank;
    if (other != rank) neighbours.push_back(theirs.lineage);
    ++where_.local_size;
    CPU_OR(&local_cpus, &local_cpus, &theirs.cpus);
    if (cgroups.insert(theirs.quota.cgroup).second)
      local_quota += std::clamp<std::int64_t>(theirs.quota.cpus, 1, CPU_SETSIZE);
  }
  if (!std::ranges::equal(records.at(rank), bytes_of(mine)))
    throw error{errc::mismatch, "another process has joined as rank " + std::to_string(rank)};
  if (may_lack_descriptors(size, where_.local_size)) raise_descriptor_limit(size);
  where_.local_cpus = static_cast<int>(std::clamp<std::int64_t>(CPU_COUNT(&local_cpus), 1, local_quota));
  choose_ptracer(neighbours,
                 variable("PMIX_RANK") || variable("PMI_RANK") ? started_by::launcher : started_by::anything);
}

}  // namespace comm::detail
