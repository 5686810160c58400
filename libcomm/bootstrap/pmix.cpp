// PMIx, as Open MPI's mpirun and srun --mpi=pmix serve it.
#include <thread>

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/orderly_abort.hpp"
#include "libcomm/bootstrap/pmix_client.hpp"
#include "libcomm/os/plugin.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

pmix_connector* load_plugin() try {
  return reinterpret_cast<pmix_connector*>(plugin_symbol("pmix", pmix_connector_name));
} catch (const error& failure) {
  throw error{failure.code(), "the launcher speaks PMIx, which needs a plug-in: " + std::string{failure.what()}};
}

/// Disconnects after the exchange. That removes PMIx's thread and socket, and keeps Slurm from killing the whole job
/// when one client dies.
class pmix_bootstrap final : public allgather_bootstrap {
public:
  explicit pmix_bootstrap(const settings& config)
      : limit_{config.start_timeout}, abort_limit_{config.shutdown_timeout} {
    const int size = client_->size();
    if (size > max_job_size || client_->rank() < 0 || client_->rank() >= size)
      throw error{errc::protocol_error, "the PMIx launcher gave a rank outside the job"};
    exchange_rank_info("pmix", client_->rank(), size);
  }

  void abort(abort_role /*role*/) noexcept override {
    if (abort_ || ::getpid() != owner_) return;
    abort_.emplace(abort_limit_,
                   orderly_abort::launcher_calls{[this](deadline end) { barrier(end); }, [this] { kill_job(); }});
  }

private:
  pmix_client& reconnected() {
    if (!client_) client_.reset(connect_());
    return *client_;
  }

  /// A fence alone is not enough. PMIx 4.2's server sometimes takes a client that has disconnected for a dead one, and
  /// then ends fences without it.
  void barrier(deadline end) {
    using namespace std::chrono_literals;
    const std::string key = "libcomm.aborted";
    const auto time_left = [end] { return end - std::chrono::steady_clock::now(); };
    const auto give_up = [] { throw error{errc::timed_out, "some ranks have not ended"}; };
    if (!reconnected().share(key, bytes_of(owner_), time_left())) give_up();
    while (!client_->ranks_without(key, 1s).empty()) {
      if (time_left() <= 0s) give_up();
      std::this_thread::sleep_for(20ms);
    }
  }

  void kill_job() noexcept {
    try {
      reconnected().abort(1);
    } catch (const error&) {
      // The launcher is unreachable, so there is no job left to abort.
    }
  }

  std::vector<bytes> allgather(bytes_view record) override {
    const auto key = "libcomm." + std::to_string(++round_);
    byte_writer value;
    value.put_block(record);
    if (!client_->share(key, value.view(), deadline_in(limit_) - std::chrono::steady_clock::now())) {
      const auto missing = client_->ranks_without(key, std::chrono::seconds{2});
      const auto limit = format_duration(limit_);
      throw error{errc::timed_out, missing.empty() ? "the last ranks joined after " + limit + " (COMM_START_TIMEOUT)"
                                                   : late_ranks_text(missing, limit)};
    }
    std::vector<bytes> records;
    for (int rank = 0; rank < where().size; ++rank) {
      const auto block = client_->value_of(rank, key);
      byte_reader reader{block};
      const auto theirs = reader.get_block();
      if (!reader.ok()) throw error{errc::protocol_error, "the address of " + name_ranks({rank}) + " is malformed"};
      records.emplace_back(theirs.begin(), theirs.end());
    }
    return records;
  }

  void disconnect() override { client_.reset(); }

  pmix_connector* connect_ = load_plugin();
  std::unique_ptr<pmix_client> client_{connect_()};
  duration limit_;
  duration abort_limit_;
  int round_ = 0;
  int owner_ = ::getpid();
  /// Last, because its destructor uses the others.
  std::optional<orderly_abort> abort_;
};

}  // namespace

std::unique_ptr<bootstrap> join_pmix(const settings& config) {
  return std::make_unique<pmix_bootstrap>(config);
}

}  // namespace comm::detail
