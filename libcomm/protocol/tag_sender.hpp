#pragma once

#include <deque>

#include "libcomm/protocol/bulk_sender.hpp"

namespace comm::detail {

/// Users' tags and collectives have a pool of credit each, so that neither can starve the other.
inline constexpr std::size_t tag_pools = 2;

constexpr std::size_t pool_of(std::uint32_t context) noexcept {
  return context & 1U;
}

/// What a message costs while it waits for its receive: its bookkeeping, and the payload that came with it.
constexpr std::size_t tag_cost(std::size_t eager_bytes) noexcept {
  return 256 + eager_bytes;
}

/// Tagged sends to one peer, in order and against credit.
class tag_sender {
public:
  tag_sender(peer_port& port, bulk_sender& bulk) : port_{port}, bulk_{bulk} {}

  /// Sends wait until the peer's budget is known.
  void open(std::size_t budget);
  void send(request_state& request);
  void on_credit(const control_head& head);
  bool interrupt(const ticket& which, errc why);
  void fail(const status& reason);
  [[nodiscard]] bool idle() const noexcept { return pools_[0].backlog.empty() && pools_[1].backlog.empty(); }

private:
  struct pool {
    std::size_t in_flight = 0;
    std::deque<request_state*> backlog;
    std::size_t backlog_bytes = 0;
    bool said_starved = false;
  };

  [[nodiscard]] bool is_eager(const request_state& request) const noexcept;
  bool try_transmit(pool& credit, request_state& request);
  void drain(std::size_t index);

  peer_port& port_;
  bulk_sender& bulk_;
  std::size_t budget_ = 0;
  std::size_t eager_below_ = 0;
  std::array<pool, tag_pools> pools_;
};

}  // namespace comm::detail
