#include "libcomm/protocol/tag_sender.hpp"

#include <algorithm>

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Borrowed memory is the caller's, so only owned bytes count against the limit here.
std::size_t backlog_cost(const request_state& request) noexcept {
  return tag_cost(request.result.data.size());
}

}  // namespace

void tag_sender::open(std::size_t budget) {
  meter_.row().tag_budget = budget_ = budget;
  eager_below_ = std::min(port_.config().rendezvous_threshold, budget - tag_cost(0));
  for (std::size_t index = 0; index < tag_pools; ++index) drain(index);
}

bool tag_sender::try_transmit(request_state& request) {
  const bool eager = is_eager(request);
  if (!charge(request, eager ? request.memory.size() : 0)) return false;
  if (eager) {
    port_.send_eager(request);
  } else {
    const tag_head head{frame_kind::offer, {}, request.context, request.result.tag};
    port_.send(bytes_of(head), bytes_of(bulk_.offer(request)));
    bulk_.announced();
  }
  return true;
}

void tag_sender::send(request_state& request) {
  const std::size_t index = pool_of(request.context);
  auto& credit = pools_[index];
  show(request);
  if (credit.backlog.empty() && try_transmit(request)) return;
  const std::size_t limit = port_.config().backlog_limit;
  if (!credit.backlog.empty() && credit.backlog_bytes + backlog_cost(request) > limit)
    return finish(request, {errc::overloaded, "sends of " + format_size(limit) + " already wait for " +
                                                  port_.peer_name() + " (wait for them, or raise COMM_BACKLOG_LIMIT)"});
  request.waits_in = wait_stage::awaiting_credit;
  credit.backlog.push_back(request);
  credit.backlog_bytes += backlog_cost(request);
  meter_.row().tag_backlog.add(request.memory.size());
  drain(index);
}

void tag_sender::drain(std::size_t index) {
  auto& credit = pools_[index];
  while (!credit.backlog.empty()) {
    request_state& next = credit.backlog.front();
    const std::size_t cost = backlog_cost(next);
    const std::size_t size = next.memory.size();
    // Sending may end the request, so it leaves the list first.
    credit.backlog.pop_front();
    next.waits_in = wait_stage::in_transit;
    if (!try_transmit(next)) {
      next.waits_in = wait_stage::awaiting_credit;
      credit.backlog.push_front(next);
      break;
    }
    meter_.row().tag_backlog.remove(size);
    credit.backlog_bytes -= cost;
  }
  if (budget_ != 0 && !credit.backlog.empty() && !std::exchange(credit.said_starved, true))
    port_.send({.kind = frame_kind::starved, .small = static_cast<std::uint32_t>(index)});
}

void tag_sender::on_credit(const control_head& head) {
  if (head.small >= tag_pools || head.size > pools_[head.small].in_flight) malformed("credit that it did not owe");
  meter_.row().tag_credit_used[head.small] = pools_[head.small].in_flight -= head.size;
  pools_[head.small].said_starved = false;
  drain(head.small);
}

void tag_sender::interrupt(request_state& request, errc why) {
  const std::size_t index = pool_of(request.context);
  pools_[index].backlog_bytes -= backlog_cost(request);
  meter_.row().tag_backlog.remove(request.memory.size());
  unlink(pools_[index].backlog, request);
  finish(request, interruption(request, why, "waiting for credit from " + port_.peer_name()));
  drain(index);
}

void tag_sender::fail(const status& reason) {
  meter_.row().tag_backlog = {};
  for (auto& credit : pools_) fail_all(credit.backlog, reason);
}

}  // namespace comm::detail
