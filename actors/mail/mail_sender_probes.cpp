// What a sender does while no credit comes. It asks the receiver's rank what the receiver is doing:
//
//   It handles its mail, however slowly.   Senders stay held.
//   It is held as a sender itself.         The probe goes on to its receiver. If it comes back here, the senders wait
//                                          for each other, and those here may add a budget to the backlog.
//   It waits for one particular message.   The backlog may have that, so a budget of it goes on overdraft.
//   It is stuck, or its rank is silent.    Senders may add a budget each second, as long as memory is below the limit.
#include "actors/mail/mail_sender.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration shortest_interval = 1ms;
constexpr duration longest_interval = 250ms;
/// Where it is unknown whether waiting helps, mail goes on by one budget in this time.
constexpr duration patience = 1s;
/// A probe that has come this far goes round a cycle that its origin is not part of.
constexpr std::uint32_t most_hops = 256;

}  // namespace

mail_sender::destination* mail_sender::find_stalled(caf::actor_id id) {
  const auto found = destinations_.find(id);
  return found != destinations_.end() && found->second.stalled ? &found->second : nullptr;
}

void mail_sender::set_holding(destination& target, bool holds) {
  if (std::exchange(target.stalled->is_holding, holds) == holds) return;
  if (holds)
    directory_.throttle().hold(key_of(target));
  else
    directory_.throttle().release(key_of(target));
}

void mail_sender::relieve(destination& target) {
  target.stalled->allowance = std::max(budget_, config_.mail_budget);
  target.stalled->last_relief = port_.now();
  set_holding(target, false);
}

void mail_sender::probe_soon(destination& target, duration delay) {
  // With a lump in flight, credit usually comes by itself.
  const bool expects_credit = target.in_flight >= credit_lump(budget_) && target.stalled->timer == 0;
  target.stalled->interval = std::max(delay, shortest_interval / 2);
  target.stalled->timer = ++last_timer_;
  port_.run_after(expects_credit ? shortest_interval : delay, [this, id = target.id, timer = last_timer_] {
    destination* still = find_stalled(id);
    if (still != nullptr && still->stalled->timer == timer) on_probe_timer(*still);
  });
}

void mail_sender::on_probe_timer(destination& target) {
  drain(target);
  if (!target.stalled) return;
  stall& waiting = *target.stalled;
  send_throttle& throttle = directory_.throttle();
  const time_point now = port_.now();
  const bool has_had_credit = std::exchange(waiting.has_had_credit, false);
  if (has_had_credit) waiting.last_progress = now;
  if (!waiting.probed_at && budget_ != 0 && (!has_had_credit || target.in_flight < credit_lump(budget_))) {
    waiting.probed_at = target.in_flight;
    port_.send(
        {.kind = frame_kind::mail_probe, .id = target.id, .offset = directory_.env().self.id, .size = waiting.serial});
  }
  probe_soon(target, has_had_credit ? shortest_interval : std::min(2 * waiting.interval, longest_interval));
  if (has_had_credit || waiting.interval == longest_interval) throttle.serve_muted(key_of(target));
  if (now - std::max(waiting.last_progress, waiting.last_relief) < patience || !throttle.is_holding(key_of(target)))
    return;
  // Others on the loop may have what the receiver waits for, and so may the sender that it has asked.
  if (throttle.load().memory < config_.backlog_limit || throttle.is_loop_held_by(key_of(target)) ||
      waiting.receiver_awaits_us)
    return relieve(target);
  if (now - waiting.last_progress < config_.stall_timeout || std::exchange(waiting.has_warned, true)) return;
  directory_.env().log.warning("senders wait for actor #" + std::to_string(target.id) + " of " + port_.peer_name() +
                               ", which has taken no mail for " + format_duration(config_.stall_timeout));
}

void mail_sender::pass_probe_on(control_head probe) {
  destination* target = find_stalled(probe.id);
  if (target == nullptr) return;
  const bool is_back = probe.offset == directory_.env().self.id && probe.size == target->stalled->serial;
  if (is_back || ++probe.small >= most_hops) return relieve(*target);
  port_.send(probe);
}

void mail_sender::on_receiver_state(const control_head& head) {
  destination* target = find_stalled(head.id);
  if (target == nullptr || head.offset != target->stalled->serial) return;
  stall& waiting = *target->stalled;
  const bool is_current = std::exchange(waiting.probed_at, std::nullopt) >= target->in_flight;
  if (std::exchange(waiting.last_queued, head.size) != head.size) waiting.last_progress = port_.now();
  waiting.receiver_awaits_us = (head.small & receiver_state::awaits_prober) != 0;
  if (!is_current || !target->has_backlog() || (head.small & receiver_state::idle) == 0) return;
  if ((head.small & receiver_state::has_skipped) != 0)
    return overdraw(*target, (head.small & receiver_state::blocking) != 0);
  // Stuck receivers have used up the total budget. They must not cut off an idle one altogether.
  if (window() != 0 || port_.now() - last_trickle_ < patience / 16) return;
  last_trickle_ = port_.now();
  release(*target, waiting.backlog.first_sender());
  drain(*target);
}

void mail_sender::overdraw(destination& target, bool is_blocking) {
  stall& waiting = *target.stalled;
  // An event-based actor can be awaiting only a response, which a third actor may give when it sees a `down`.
  const auto next_sender = [&]() -> std::optional<sender_key> {
    if (!waiting.responders.empty()) return *waiting.responders.begin();
    if (is_blocking && !waiting.backlog.empty()) return waiting.backlog.first_sender();
    if (!waiting.ended.empty()) return *waiting.ended.begin();
    return std::nullopt;
  };
  const bool is_likely_needed = !waiting.responders.empty() && waiting.receiver_awaits_us;
  const bool is_cheap = target.in_flight < config_.backlog_limit;
  if (!next_sender() || !(is_likely_needed || is_cheap || port_.now() - waiting.last_overdraft >= patience)) return;
  if (target.in_flight > directory_.throttle().memory_limit() + budget_)
    return overflow(target, waiting.backlog.front(*next_sender()).sender);
  waiting.last_overdraft = waiting.last_progress = port_.now();
  const std::size_t until = target.in_flight + budget_;
  for (auto next = next_sender(); next && target.in_flight < until; next = next_sender()) release(target, *next);
  probe_soon(target, {});
  drain(target);
}

void mail_sender::overflow(const destination& target, const caf::strong_actor_ptr& sender) {
  const std::string who =
      sender ? compat::name_of(*sender->get()) + " #" + std::to_string(sender->id()) : "a sender without a handle";
  const status reason{errc::overloaded, "over " + format_size(directory_.throttle().memory_limit()) +
                                            " of mail waits, last from " + who + " for actor #" +
                                            std::to_string(target.id) + " of " + port_.peer_name() +
                                            ", which does not take it (use comm::ask_for_room, or raise "
                                            "COMM_MAIL_MEMORY)"};
  directory_.fail_rank(reason);
  // The sender may be in a handler that goes on sending, so the rank's end would come too late.
  fail(reason);
}

}  // namespace comm::detail
