// The rendezvous client, which every rank but 0 runs.
#include <algorithm>
#include <thread>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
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
        channel link{std::move(socket), handshake_limit};
        if (handshake(link, end)) return link;
        why_not = "what listens there does not answer as rank 0 would";
      }
      std::this_thread::sleep_until(std::min(end, deadline_in(pause)));
      if (milliseconds_until(end) == 0)
        throw error{errc::timed_out, "cannot reach rank 0 at " + config_.address.text() + " within " +
                                         format_duration(config_.limit) + " (COMM_START_TIMEOUT): " + why_not};
    }
  }

  /// False if the caller should retry.
  bool handshake(channel& link, deadline end) const {
    const auto first = link.await(end);
    if (!first || first->kind != channel_topic::challenge) return false;
    const auto challenge = byte_reader{first->body}.get<rendezvous_challenge>();
    if (challenge.magic != rendezvous_challenge::greeting) return false;
    if (challenge.version != wire_version)
      throw error{errc::version_mismatch, "rank 0: " + wire_mismatch(challenge.version).message()};

    const rendezvous_claim claim{random_value<secret_key>(), config_.rank, config_.size};
    link.send(channel_topic::response,
              bytes_of(rendezvous_response{claim, sign(config_.key, rendezvous_role::client, challenge, claim)}));
    const auto answer = link.await(end);
    if (!answer) return false;
    if (answer->kind != channel_topic::welcome ||
        !same_proof(byte_reader{answer->body}.get<proof>(),
                    sign(config_.key, rendezvous_role::server, challenge, claim)))
      throw error{errc::refused,
                  "rank 0 at " + config_.address.text() + " has another key (COMM_KEY or COMM_KEY_FILE)"};
    link.set_limit(max_table_size);
    return true;
  }

  rendezvous_config config_;
  std::optional<channel> link_;
};

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_client(rendezvous_config config) {
  return std::make_unique<rendezvous_client>(std::move(config));
}

}  // namespace comm::detail
