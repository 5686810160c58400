// Bootstraps with an allgather that the application supplies.
#include <algorithm>

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"

namespace comm::detail {
namespace {

class user_allgather_bootstrap final : public allgather_bootstrap {
public:
  explicit user_allgather_bootstrap(startup means) : means_{std::move(means)} {
    exchange_rank_info("caller", means_.rank, means_.size);
  }

private:
  /// The application's allgather needs equal lengths. Exchange the lengths first, then the records padded to the
  /// longest.
  std::vector<bytes> allgather(bytes_view record) override {
    std::vector<std::uint64_t> lengths(means_.size);
    means_.allgather(bytes_of(std::uint64_t{record.size()}), std::as_writable_bytes(std::span{lengths}));
    const std::size_t width = std::max<std::uint64_t>(std::ranges::max(lengths), 1);
    if (width > std::min(max_record_size, max_table_size / lengths.size()) || lengths[means_.rank] != record.size())
      throw error{errc::protocol_error, "the allgather of comm::startup did not give each rank's bytes in rank order"};

    bytes mine(width);
    std::ranges::copy(record, mine.begin());
    bytes all(width * lengths.size());
    means_.allgather(mine, all);
    std::vector<bytes> records;
    for (const auto length : lengths) {
      const auto* start = all.data() + width * records.size();
      records.emplace_back(start, start + length);
    }
    return records;
  }

  startup means_;
};

}  // namespace

std::unique_ptr<bootstrap> make_bootstrap(const startup& means) {
  if (means.size > max_job_size || means.rank < 0 || means.rank >= means.size)
    throw error{errc::invalid_argument, "comm::startup: there is no rank " + std::to_string(means.rank) +
                                            " in a job of size " + std::to_string(means.size)};
  if (!means.allgather) throw error{errc::invalid_argument, "comm::startup: allgather is not set"};
  return std::make_unique<user_allgather_bootstrap>(means);
}

}  // namespace comm::detail
