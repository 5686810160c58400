// The rendezvous client, which every rank but 0 runs.
#include "libcomm/bootstrap/rendezvous_founder.hpp"
#include "libcomm/bootstrap/rendezvous_late.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

class rendezvous_client final : public rendezvous_founder {
public:
  rendezvous_client(rendezvous_config terms, channel link)
      : rendezvous_founder{std::move(terms)}, link_{std::move(link)} {}

  /// Runs the first exchange. False if rank 0 says to dial again, because the job runs without this process.
  bool found() try {
    const auto mine = rank_info::of_self(config().rank);
    on_founded(mine, allgather(bytes_of(mine)));
    return true;
  } catch (const error& problem) {
    if (problem.code() != errc::cancelled) throw;
    return false;
  }

private:
  std::vector<bytes> allgather(bytes_view record) override {
    return exchange_through(*link_, "rank 0", record, config().size, config().limit);
  }

  void disconnect() override { link_.reset(); }

  std::optional<channel> link_;
};

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config) {
  const auto end = deadline_in(config.limit);
  // Retry until the timeout. Rank 0 may not have started, and a proxy may accept connections before it has.
  for (redial_timer timer;;) {
    auto result = call_rendezvous(config, config.size, end);
    if (result.job) return make_late_bootstrap(config, std::move(*result.job));
    if (result.founder)
      if (auto client = std::make_unique<rendezvous_client>(config, std::move(*result.founder)); client->found())
        return client;
    if (!timer.wait(end))
      throw error{errc::timed_out, "cannot reach rank 0 at " + config.address.text() + " within " +
                                       format_duration(config.limit) + " (COMM_START_TIMEOUT): " + result.why_not};
  }
}

}  // namespace comm::detail
