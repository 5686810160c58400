// The receiving side of credit for tagged messages.
//
// A receive may wait for a message that is stuck behind its sender's unmatched ones. The sender then gets an
// overdraft: credit for messages that are still here. Only when the worker's overdraft is used up can it stall.
#include "libcomm/protocol/matcher.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// A receiver that takes a message this often is only slower than its sender, which should then wait.
constexpr duration overdraft_delay = std::chrono::milliseconds{2};

}  // namespace

std::size_t matcher::repay(pool& credit, std::size_t cost) noexcept {
  const std::size_t repaid = std::min(cost, credit.overdraft);
  credit.overdraft -= repaid;
  overdraft_ -= repaid;
  return cost - repaid;
}

void matcher::return_credit(source& from, std::size_t index) {
  auto& credit = from.pools[index];
  if (credit.returnable == 0 || !from.lost.ok()) return;
  credit.owed -= credit.returnable;
  credit.starved = false;
  ++credit.returns;
  port_.send(from.peer, {.kind = frame_kind::tag_credit,
                         .small = static_cast<std::uint32_t>(index),
                         .size = std::exchange(credit.returnable, 0)});
}

void matcher::on_starved(int peer, std::size_t pool_index) {
  source& from = source_of(peer);
  auto& credit = from.pools[pool_index];
  if (credit.returnable != 0) return return_credit(from, pool_index);
  credit.starved = credit.owed != 0;
  time_stall(from, pool_index);
  // Collectives keep within their budget by taking turns.
  if (pool_index == 0) time_overdraft(from);
}

void matcher::time_overdraft(source& from) {
  auto& credit = from.pools[0];
  if (!credit.starved || std::exchange(credit.timing_overdraft, true)) return;
  port_.run_after(overdraft_delay, [this, peer = from.peer, returns = credit.returns, overdraft = credit.overdraft] {
    source* same = sources_.find(peer);
    if (same == nullptr) return;
    pool& now = same->pools[0];
    now.timing_overdraft = false;
    if (now.returns != returns || now.overdraft != overdraft) return time_overdraft(*same);
    if (now.starved) grant_overdraft(*same);
  });
}

void matcher::time_overdrafts_for(const request_state& request) {
  if (request.peer != any_source) {
    if (starved_.erase(request.peer) != 0) time_overdraft(*sources_.find(request.peer));
    return;
  }
  for (const int peer : std::exchange(starved_, {})) time_overdraft(*sources_.find(peer));
}

void matcher::grant_overdraft(source& from) {
  const bool is_awaited = !from.posted.empty() || !any_posted_.empty() || indexed_.has_any_for(from.peer) ||
                          indexed_.has_any_for(any_source);
  const std::size_t limit = std::min(config_.tag_budget, settings::never / overdraft_budgets) * overdraft_budgets;
  auto& credit = from.pools[0];
  const std::size_t granted = is_awaited ? std::min(credit.owed, limit - overdraft_) : 0;
  if (granted == 0) return static_cast<void>(starved_.insert(from.peer));
  overdraft_ += granted;
  credit.overdraft += granted;
  credit.returnable += granted;
  return_credit(from, 0);
}

void matcher::time_stall(source& from, std::size_t index) {
  auto& credit = from.pools[index];
  if (!credit.starved || std::exchange(credit.timing_stall, true)) return;
  port_.run_after(
      config_.stall_timeout, [this, peer = from.peer, index, returns = credit.returns, newest = last_order_] {
        source* same = sources_.find(peer);
        if (same == nullptr) return;
        pool& now = same->pools[index];
        now.timing_stall = false;
        // Others may have repaid their overdrafts meanwhile.
        if (now.starved && now.returns == returns && index == 0) grant_overdraft(*same);
        if (now.starved && now.returns == returns) {
          const status stalled{
              errc::overloaded,
              port_.name_of(peer) + " can send no more: " + format_size(now.owed + now.overdraft) +
                  " of its earlier messages have no receive (receive those first, or raise COMM_TAG_BUDGET)"};
          const auto if_stuck = [&](const request_state& request) {
            const bool could_match = pool_of(request.context) == index && request.members->rank_of(peer) >= 0;
            return could_match && request.key <= newest ? stalled : status{};
          };
          fail_posted(any_source, if_stuck);
          fail_posted(peer, if_stuck);
        }
        time_stall(*same, index);
      });
}

}  // namespace comm::detail
