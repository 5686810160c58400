// How mail waits for credit.
#include "actors/mail/mail_sender.hpp"
#include "actors/mail/proxy.hpp"

namespace comm::detail {
namespace {

/// A producer that has not used its room by then may never.
constexpr duration promise_lifetime = std::chrono::seconds{1};

}  // namespace

void mail_sender::open(std::size_t budget) {
  meter_.row().mail_budget = budget_ = budget;
  total_budget_ = total_mail_budget(budget, directory_.sharers_of_budget(peer_));
  for (auto& [to, target] : destinations_) drain(target);
}

// Credit

std::size_t mail_sender::window() const noexcept {
  if (total_in_flight_ >= 2 * total_budget_) return 0;
  // Half of what is free, so that stuck receivers leave some to the others.
  const std::size_t share = (total_budget_ - std::min(total_budget_, total_in_flight_)) / 2;
  return std::clamp(share, budget_ / 64, budget_);
}

bool mail_sender::admits(const destination& target, std::size_t cost) const noexcept {
  const std::size_t most = window();
  return target.in_flight + cost <= most || target.in_flight < credit_lump(most);
}

bool mail_sender::has_mail_for(caf::actor_id to) const {
  const auto found = destinations_.find(to);
  if (found == destinations_.end()) return false;
  // Credit below a lump comes back only while the total is high.
  const std::size_t least = total_in_flight_ >= total_budget_ / 2 ? 1 : credit_lump(budget_);
  return found->second.stalled || found->second.in_flight >= least;
}

void mail_sender::on_credit(const control_head& head) {
  const auto found = destinations_.find(head.id);
  if (found == destinations_.end()) return;
  destination& target = found->second;
  const std::size_t amount = std::min(target.in_flight, head.size);
  set_in_flight(target, target.in_flight - amount);
  promised_ -= std::min(promised_, amount);
  if (target.stalled) target.stalled->has_had_credit = true;
  while (!starved_.empty() && window() != 0) {
    destination* next = find_stalled(starved_.front());
    starved_.pop_front();
    if (next != nullptr) drain(*next);
  }
  drain(target);
}

void mail_sender::on_control(const control_head& head) {
  if (head.kind == frame_kind::mail_credit) return on_credit(head);
  if (head.kind == frame_kind::mail_state) return on_receiver_state(head);
  if (head.size > transmitted_) malformed("a receipt for mail that it was never sent");
  confirmed_ = head.size;
  if (mark_ != confirmed_) return;
  mark_.reset();
  std::exchange(on_flushed_, {})();
}

// Into the backlog

bool mail_sender::may_go_now(destination& target, const outgoing_cover& cover) {
  if (!target.has_backlog() && admits(target, cover.cost)) return true;
  if (budget_ == 0) return false;
  if (!cover.id.is_response())
    return cover.id.is_urgent_message() && (!target.stalled || target.stalled->urgent_waiting == 0) &&
           (target.in_flight + cover.cost <= 2 * budget_ || target.in_flight < credit_lump(budget_));
  // Its receiver may be awaiting it and handle nothing else, so a response waits only behind much of its sender's mail.
  const std::size_t ahead =
      target.stalled && cover.head.from != 0 ? target.stalled->backlog.cost_of(cover.sender()) : 0;
  if (ahead == 0) return true;
  if (target.in_flight + ahead > 2 * budget_) return false;
  while (target.stalled->backlog.cost_of(cover.sender()) != 0) release(target, cover.sender());
  return true;
}

void mail_sender::send_or_keep(destination& target, const outgoing_cover& cover, encoder& out,
                               caf::mailbox_element_ptr element) {
  mail_extras extras{std::exchange(out.attachments, {}), {}, std::exchange(out.handles, {})};
  const caf::strong_actor_ptr sender = element->sender;
  if (std::ranges::any_of(extras.attachments, [](const attachment& each) { return each.owner.empty(); }))
    extras.keeper = std::move(element);
  // A waiting `down` is sent with another encoder, so the body stays.
  send_or_keep(target, cover, out.out.view(), sender, std::move(extras));
}

void mail_sender::send_or_keep(destination& target, const outgoing_cover& cover, bytes_view body,
                               const caf::strong_actor_ptr& sender, mail_extras extras) {
  if (!may_go_now(target, cover)) return keep(target, cover, body, sender, std::move(extras));
  pin(sender, extras.handles);
  transmit(target, cover, body, &extras);
  if (target.stalled) drain(target);
}

mail_sender::stall& mail_sender::stall_of(destination& target) {
  if (target.stalled) return *target.stalled;
  target.stalled = std::make_unique<stall>(directory_.env().turns->view(), peer_, target.id, port_.now());
  target.stalled->serial = directory_.next_serial();
  if (target.in_flight == 0 && budget_ != 0) starved_.push_back(target.id);
  probe_soon(target, {});
  return *target.stalled;
}

void mail_sender::keep(destination& target, const outgoing_cover& cover, bytes_view body,
                       const caf::strong_actor_ptr& sender, mail_extras extras) {
  send_throttle& throttle = directory_.throttle();
  const bool is_past_limit = target.has_backlog() && throttle.load().memory > throttle.memory_limit();
  stall& waiting = stall_of(target);
  const caf::actor_id local_sender = cover.third_party == 0 ? cover.head.from : 0;
  const std::size_t memory_before = waiting.backlog.memory();
  if (waiting.backlog.push(cover, ++last_number_, body, sender, std::move(extras)) && local_sender != 0)
    lanes_.emplace(local_sender, target.id);
  const std::size_t grown = waiting.backlog.memory() - memory_before;
  waiting.urgent_waiting += cover.id.is_urgent_message() ? 1 : 0;
  if (cover.id.is_response()) waiting.responders.insert(cover.sender());
  waiting_ += cover.count;
  meter_.row().mail_backlog.add(cover.size(), cover.count);
  throttle.add(key_of(target), local_sender, {cover.cost, grown});
  if (is_past_limit) return overflow(target, sender);
  const bool had_allowance = waiting.allowance != 0;
  waiting.allowance -= std::min(waiting.allowance, grown);
  if (waiting.allowance != 0) return;
  set_holding(target, true);
  if (had_allowance || cover.id.is_response()) probe_soon(target, {});
}

void mail_sender::send_down(caf::actor_id ended, const caf::error& reason) {
  if (!failure_.ok()) return;
  auto at = lanes_.lower_bound({ended, 0});
  if (at == lanes_.end() || at->first != ended) return transmit_down(ended, reason);
  waiting_downs_[ended] = reason;
  for (; at != lanes_.end() && at->first == ended; ++at) find_stalled(at->second)->stalled->ended.insert({0, ended});
}

// Out of it

void mail_sender::release(destination& target, sender_key sender) {
  const auto first = target.stalled->backlog.front(sender);
  pin(first.sender, first.extras.handles);
  transmit(target, first.cover, first.body, &first.extras);
  take_out(target, first);
}

void mail_sender::take_out(destination& target, const mail_backlog::entry& first) {
  stall& waiting = *target.stalled;
  const std::size_t memory_before = waiting.backlog.memory();
  const bool was_last = waiting.backlog.pop(first);
  waiting.urgent_waiting -= first.cover.id.is_urgent_message() ? 1 : 0;
  waiting_ -= first.cover.count;
  meter_.row().mail_backlog.remove(first.cover.size(), first.cover.count);
  directory_.throttle().remove({first.cover.cost, memory_before - waiting.backlog.memory()});
  const auto [worker, sender] = first.cover.sender();
  if (was_last || first.cover.id.is_response()) waiting.responders.erase({worker, sender});
  if (was_last && worker == 0) {
    waiting.ended.erase({worker, sender});
    lanes_.erase({sender, target.id});
    directory_.throttle().forget_sender(sender, key_of(target));
    if (auto down = waiting_downs_.extract(sender)) send_down(sender, down.mapped());
  }
  if (on_flushed_ && first.number <= flush_number_ && (awaited_ -= first.cover.count) == 0) send_mark();
}

void mail_sender::drain(destination& target) {
  if (!target.stalled) return;
  stall& waiting = *target.stalled;
  while (!waiting.backlog.empty()) {
    const sender_key next = waiting.responders.empty() ? waiting.backlog.first_sender() : *waiting.responders.begin();
    if (!admits(target, waiting.backlog.front(next).cover.cost)) return;
    release(target, next);
  }
  set_holding(target, false);
  if (!waiting.askers.empty() && !admits(target, mail_cost(0))) return;
  grant_room(*std::exchange(target.stalled, nullptr));
}

// Room

void mail_sender::ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker) {
  destination* target = find_destination(proxy::behind(caf::actor_cast<caf::strong_actor_ptr>(receiver)));
  if (target == nullptr) return send_room(receiver, asker, 0);
  if (!target->stalled && admits(*target, mail_cost(0))) return send_room(receiver, asker, promise(1));
  stall_of(*target).askers.emplace_back(receiver, std::move(asker));
}

void mail_sender::grant_room(const stall& waiting) {
  if (waiting.askers.empty()) return;
  const std::size_t each = promise(waiting.askers.size());
  for (const auto& [receiver, asker] : waiting.askers) send_room(receiver, asker, each);
}

std::size_t mail_sender::promise(std::size_t producers) {
  if (const time_point now = port_.now(); now - promised_at_ > promise_lifetime) {
    promised_ = 0;
    promised_at_ = now;
  }
  // The promises share out half of the backlog's limit, so that producers who keep to them are not held. None is 0,
  // so that a producer which sits on its room holds up nobody.
  const std::size_t free = config_.backlog_limit / 2 - std::min(config_.backlog_limit / 2, promised_);
  const std::size_t each = std::max(std::min(window(), free / 2 / producers), mail_cost(0));
  promised_ += producers * each;
  return each;
}

// Flushing, and the end

void mail_sender::flush(std::function<void()> done) {
  mark_.reset();
  on_flushed_ = {};
  if (!failure_.ok() || (waiting_ == 0 && transmitted_ == confirmed_)) return done();
  on_flushed_ = std::move(done);
  flush_number_ = last_number_;
  awaited_ = waiting_;
  if (awaited_ == 0) send_mark();
}

void mail_sender::send_mark() {
  mark_ = transmitted_;
  port_.send({.kind = frame_kind::mail_mark, .size = transmitted_});
}

void mail_sender::abandon(destination& target, const caf::error& reason) {
  set_in_flight(target, 0);
  if (!target.stalled) return;
  for (mail_backlog& backlog = target.stalled->backlog; !backlog.empty();) {
    const auto first = backlog.front(backlog.first_sender());
    bounce_mail(first.sender, first.cover.id, reason);
    directory_.throttle().count_dropped(first.cover.count);
    take_out(target, first);
  }
  set_holding(target, false);
  for (const auto& [receiver, asker] : target.stalled->askers) send_room(receiver, asker, 0);
}

void mail_sender::forget(caf::actor_id to) {
  last_destination_ = {};
  const auto found = destinations_.find(to);
  if (found == destinations_.end()) return;
  abandon(found->second, {});
  destinations_.erase(found);
}

void mail_sender::fail(const status& reason) {
  failure_ = reason;
  last_destination_ = {};
  const auto flushed = std::exchange(on_flushed_, {});
  mark_.reset();
  awaited_ = 0;
  transmitted_ += waiting_;  // so that the backlog stays among the unconfirmed
  for (auto& [to, target] : destinations_) abandon(target, to_error(reason));
  destinations_.clear();
  if (flushed) flushed();
}

}  // namespace comm::detail
