#pragma once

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
  tag_sender(peer_port& port, bulk_sender& bulk, const peer_meter& meter) : port_{port}, bulk_{bulk}, meter_{meter} {}

  /// Sends wait until the peer's budget is known.
  void open(std::size_t budget);
  /// True if the message has its credit now, and the caller is to send it whole.
  [[nodiscard]] bool admits_at_once(const request_state& request) noexcept {
    auto& credit = pools_[pool_of(request.context)];
    return credit.backlog.empty() && is_eager(request) && charge(request, request.memory.size());
  }
  /// For a user's message that has no request. The caller sends it whole, and calls `charge` if that has worked.
  [[nodiscard]] bool would_admit(std::uint32_t context, std::size_t size) const noexcept {
    const pool& credit = pools_[pool_of(context)];
    // A trace puts the send's time ahead of the message.
    return credit.backlog.empty() && size < eager_below_ && credit.in_flight + tag_cost(size) <= budget_ &&
           !meter_.is_tracing();
  }
  /// True if the message has its credit, and counts as sent.
  bool charge(std::uint32_t context, std::uint64_t tag, std::size_t size, std::size_t eager_bytes) noexcept {
    const std::size_t index = pool_of(context);
    auto& credit = pools_[index];
    if (credit.in_flight + tag_cost(eager_bytes) > budget_) return false;
    meter_.row().tag_credit_used[index] = credit.in_flight += tag_cost(eager_bytes);
    meter_.sent_tag(port_, context, tag, size);
    return true;
  }
  void send(request_state& request);
  void on_credit(const control_head& head);
  /// For a request that is `wait_stage::awaiting_credit`.
  void interrupt(request_state& request, errc why);
  void fail(const status& reason);
  [[nodiscard]] bool idle() const noexcept { return pools_[0].backlog.empty() && pools_[1].backlog.empty(); }

private:
  struct pool {
    std::size_t in_flight = 0;
    request_list backlog;
    std::size_t backlog_bytes = 0;
    bool said_starved = false;
  };

  [[nodiscard]] bool is_eager(const request_state& request) const noexcept {
    if (request.memory.size() >= eager_below_ || request.synchronous) return false;
    // Half of the collectives' credit is kept for offers. Otherwise data for calls that have to wait could fill it,
    // and hold back a message of the call that they wait for.
    if (pool_of(request.context) != 0 && pools_[1].in_flight + tag_cost(request.memory.size()) > budget_ / 2)
      return false;
    return request.result.data.kind() != memory_kind::shared;
  }
  bool charge(const request_state& request, std::size_t eager_bytes) noexcept {
    return charge(request.context, request.result.tag, request.memory.size(), eager_bytes);
  }
  bool try_transmit(request_state& request);
  void drain(std::size_t index);

  peer_port& port_;
  bulk_sender& bulk_;
  peer_meter meter_;
  std::size_t budget_ = 0;
  std::size_t eager_below_ = 0;
  std::array<pool, tag_pools> pools_;
};

}  // namespace comm::detail
