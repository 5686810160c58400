// The rendezvous client, which every rank but 0 runs.
#include <poll.h>

#include <algorithm>
#include <thread>

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
#include "libcomm/tls/handshake.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

class rendezvous_client final : public allgather_bootstrap {
public:
  explicit rendezvous_client(rendezvous_config config) : config_{std::move(config)}, link_{connect_to_server()} {
    exchange_rank_info("rendezvous", config_.rank, config_.size, config_.key);
  }

private:
  std::vector<bytes> allgather(bytes_view record) override {
    return exchange_through(*link_, "rank 0", record, config_.size, config_.limit);
  }

  void disconnect() override { link_.reset(); }

  /// Retries until the timeout. Rank 0 may not have started, and a proxy may accept connections before it has.
  [[nodiscard]] channel connect_to_server() const {
    const auto end = deadline_in(config_.limit);
    std::string why_not;
    for (auto pause = 5ms;; pause = std::min(pause * 2, 250ms)) {
      if (auto socket = config_.address.connect(end, why_not)) {
        if (auto tls = shake_hands(socket.get(), end)) return {std::move(socket), max_table_size, std::move(tls)};
        why_not = "what listens there does not answer as rank 0 would";
      }
      std::this_thread::sleep_until(std::min(end, deadline_in(pause)));
      if (milliseconds_until(end) == 0)
        throw error{errc::timed_out, "cannot reach rank 0 at " + config_.address.text() + " within " +
                                         format_duration(config_.limit) + " (COMM_START_TIMEOUT): " + why_not};
    }
  }

  /// Null if the caller should retry.
  [[nodiscard]] std::shared_ptr<tls::session> shake_hands(int socket, deadline end) const {
    const rendezvous_claim claim{config_.rank, config_.size};
    tls::handshake exchange{socket, tls::caller_terms{.kind = tls::service::rendezvous,
                                                      .key = config_.key,
                                                      .name = {.id = static_cast<std::uint64_t>(config_.rank)},
                                                      .encryption = config_.encryption,
                                                      .request = {bytes_of(claim).begin(), bytes_of(claim).end()}}};
    while (exchange.advance() < tls::handshake::stage::complete)
      if (!wait_until_ready(socket, POLLIN, end)) return nullptr;
    const status& failure = exchange.failure();
    if (failure.ok()) return exchange.tls();
    if (exchange.hang_up() || failure.code() == errc::not_found || failure.code() == errc::protocol_error)
      return nullptr;
    throw error{failure.code(), "cannot join rank 0 at " + config_.address.text() + ": " + failure.message() +
                                    (failure.code() == errc::refused ? " (COMM_KEY or COMM_KEY_FILE)" : "")};
  }

  rendezvous_config config_;
  std::optional<channel> link_;
};

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config) {
  return std::make_unique<rendezvous_client>(std::move(config));
}

}  // namespace comm::detail
