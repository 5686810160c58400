#include "libcomm/bootstrap/allgather_bootstrap.hpp"

#include <algorithm>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail {

std::vector<bytes> allgather_bootstrap::exchange(bytes_view record) {
  check_record_size(record);
  auto records = allgather(record);
  disconnect();
  return records;
}

void allgather_bootstrap::exchange_rank_info(std::string launcher, int rank, int size, const secret_key& secret) {
  const auto mine = rank_info::of_self(rank);
  // Some backends' allgather reads the rank and the size from here.
  where_ = {.rank = rank, .size = size, .job_key = secret, .launcher = std::move(launcher)};
  place(where_, mine, allgather(bytes_of(mine)));
}

std::vector<rank_info> allgather_bootstrap::place(placement known, const rank_info& mine,
                                                  const std::vector<bytes>& records) {
  where_ = std::move(known);
  std::vector<rank_info> ranks;
  for (int rank = 0; rank < where_.size; ++rank) {
    auto& theirs = ranks.emplace_back(rank_info::read(records.at(rank), rank));
    where_.job_key = prove(where_.job_key, "job key", {bytes_of(theirs.share)});
  }
  if (!std::ranges::equal(records.at(where_.rank), bytes_of(mine)))
    throw error{errc::mismatch, "another process has joined as rank " + std::to_string(where_.rank)};
  place_on_host(where_, mine, ranks);
  return ranks;
}

}  // namespace comm::detail
