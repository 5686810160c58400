#include "actors/mail/send_throttle.hpp"

#include "actors/caf/mailbox.hpp"
#include "actors/caf/runs.hpp"
#include "actors/mail/mail_frames.hpp"

namespace comm::detail {
namespace {

constexpr duration patience_with_loop = std::chrono::milliseconds{100};
/// A request and its answer are not worth weighing.
constexpr std::size_t weighed_from = 2 * mail_cost(0);

}  // namespace

send_throttle::send_throttle(const runtime& env, const mail_port& port, const type_list& user_types)
    : env_{env}, port_{port}, scale_{env.system(), user_types} {}

// Mail in transit

std::size_t send_throttle::begin_transit(const caf::mailbox_element& mail) {
  const bool is_behind = in_transit_.load(std::memory_order_relaxed) >= weighed_from;
  return begin_transit(mail_cost(is_behind ? scale_.size_of(mail) : 0) * compat::count_of(mail));
}

void send_throttle::end_transit(std::size_t cost) noexcept {
  const std::size_t before = in_transit_.fetch_sub(cost, std::memory_order_relaxed);
  if (before <= transit_limit_ / 2 || before - cost > transit_limit_ / 2) return;
  const std::lock_guard lock{mutex_};
  loop_is_away_ = false;
  transit_has_fallen_.notify_all();
}

// Senders

std::optional<receiver_key> send_throttle::holder_for(receiver_key to, caf::actor_id sender) const {
  if (!is_over_limit()) return std::nullopt;
  if (holding_.contains(to)) return to;
  const auto last = last_backlog_.find(sender);
  if (last != last_backlog_.end() && holding_.contains(last->second)) return last->second;
  return std::nullopt;
}

void send_throttle::admit(receiver_key to, const caf::mailbox_element& mail, const compat::waker_context* waker) {
  // Someone waits for a response, and CAF may send an exit under a lock.
  if (mail.mid.is_response() || compat::as_exit_message(mail) != nullptr) return;
  const bool is_local = mail.sender && !compat::is_proxy(*mail.sender->get());
  const caf::actor_id sender = is_local ? mail.sender->id() : 0;
  if (env_.turns->is_current()) return admit_on_loop(to, sender);
  if (env_.is_simulated() || (!is_over_limit() && in_transit_.load(std::memory_order_relaxed) <= transit_limit_))
    return;
  std::unique_lock lock{mutex_};
  if (in_transit_.load(std::memory_order_relaxed) > transit_limit_) wait_for_loop(lock);
  if (const auto holder = holder_for(to, sender)) {
    const bool is_own_thread =
        is_local && compat::has_own_thread(*mail.sender->get()) && compat::is_sending(*mail.sender->get(), waker);
    wait_for_receiver(lock, *holder, is_own_thread ? sender : 0);
  }
}

void send_throttle::wait_for_loop(std::unique_lock<std::mutex>& lock) {
  const auto has_fallen = [this] {
    return is_closed_ || in_transit_.load(std::memory_order_relaxed) <= transit_limit_ / 2;
  };
  if (!loop_is_away_) loop_is_away_ = !transit_has_fallen_.wait_for(lock, patience_with_loop, has_fallen);
  if (in_transit_.load(std::memory_order_relaxed) + load().memory <= limit_ + transit_limit_) return;
  if (transit_has_fallen_.wait_for(lock, env_.config.stall_timeout, has_fallen)) return;
  env_.log.warning("a thread waits to send more mail, because the rank's loop has long taken none");
  transit_has_fallen_.wait(lock, has_fallen);
}

void send_throttle::wait_for_receiver(std::unique_lock<std::mutex>& lock, receiver_key receiver, caf::actor_id actor) {
  waiting_thread self{receiver, actor};
  threads_.push_back(&self);
  self.released.wait(lock, [&] { return self.is_released; });
}

void send_throttle::admit_on_loop(receiver_key to, caf::actor_id sender) {
  loop& turns = *env_.turns;
  if (is_closed_ || turns.is_nested()) return;
  const caf::actor_id running = env_.host->running_actor();
  // A simulated rank cannot wait, because the others stand still meanwhile.
  const bool may_wait = (running != 0 || turns.is_with_application()) && !port_.is_running() && !env_.is_simulated();
  if (may_wait && (in_transit_.load(std::memory_order_relaxed) > transit_limit_ ||
                   added_since_progress_ > credit_lump(env_.config.mail_budget))) {
    turns.run_library_until(
        [this] { return is_closed_ || in_transit_.load(std::memory_order_relaxed) <= transit_limit_ / 2; });
    added_since_progress_ = 0;
  }
  auto holder = holder_for(to, sender);
  if (holder && may_wait && must_hold_loop()) {
    loop_waits_for_ = holder;
    turns.run_library_until([&] { return !must_hold_loop() || !holding_.contains(*holder); });
    loop_waits_for_.reset();
    holder = holder_for(to, sender);
  }
  if (!holder || running == 0 || !muted_.try_emplace(running, *holder).second) return;
  muted_by_receiver_.emplace(*holder, running);
  env_.host->mute_running_actor();
}

// Backlogs

void send_throttle::add(receiver_key to, caf::actor_id sender, backlog_load more) {
  cost_.store(load().cost + more.cost, std::memory_order_relaxed);
  memory_.store(load().memory + more.memory, std::memory_order_relaxed);
  added_since_progress_ += more.cost;
  if (!is_over_limit() || sender == 0) return;
  if (const auto last = last_backlog_.find(sender); last != last_backlog_.end() && last->second == to) return;
  const std::lock_guard lock{mutex_};
  last_backlog_[sender] = to;
}

void send_throttle::remove(backlog_load less) {
  const bool was_over_limit = is_over_limit();
  cost_.store(load().cost - less.cost, std::memory_order_relaxed);
  memory_.store(load().memory - less.memory, std::memory_order_relaxed);
  if (was_over_limit && !is_over_limit()) release_all();
}

void send_throttle::hold(receiver_key to) {
  const std::lock_guard lock{mutex_};
  if (!is_closed_) holding_.insert(to);
}

void send_throttle::release(receiver_key to) {
  for (auto at = muted_by_receiver_.lower_bound({to, 0}); at != muted_by_receiver_.end() && at->first == to;)
    unmute(at++->second);
  const std::lock_guard lock{mutex_};
  holding_.erase(to);
  std::erase_if(threads_, [&](waiting_thread* each) {
    each->is_released = each->receiver == to;
    if (each->is_released) each->released.notify_one();
    return each->is_released;
  });
}

void send_throttle::forget_sender(caf::actor_id sender, receiver_key to) {
  const auto last = last_backlog_.find(sender);
  if (last == last_backlog_.end() || last->second != to) return;
  const std::lock_guard lock{mutex_};
  last_backlog_.erase(last);
}

void send_throttle::release_all() {
  while (!muted_by_receiver_.empty()) unmute(muted_by_receiver_.begin()->second);
  const std::lock_guard lock{mutex_};
  for (waiting_thread* each : std::exchange(threads_, {})) {
    each->is_released = true;
    each->released.notify_one();
  }
}

void send_throttle::unmute(caf::actor_id actor) {
  muted_by_receiver_.erase({muted_.extract(actor).mapped(), actor});
  env_.host->unmute(actor);
}

void send_throttle::close() {
  {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    holding_.clear();
    transit_has_fallen_.notify_all();
  }
  release_all();
  scale_.close();
}

// Who waits for whom

bool send_throttle::is_holding(receiver_key to) {
  const auto muted = muted_by_receiver_.lower_bound({to, 0});
  if (is_loop_held_by(to) || (muted != muted_by_receiver_.end() && muted->first == to)) return true;
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(threads_, [&](const waiting_thread* each) { return each->receiver == to; });
}

void send_throttle::serve_muted(receiver_key to) {
  if (must_hold_loop()) return;
  for (auto at = muted_by_receiver_.lower_bound({to, 0}); at != muted_by_receiver_.end() && at->first == to;)
    if (const caf::actor_id actor = at++->second; env_.host->has_pressing_mail(actor)) unmute(actor);
}

std::optional<receiver_key> send_throttle::holder_of(caf::abstract_actor& actor) {
  if (env_.host->lives_on_loop(actor)) {
    if (loop_waits_for_) return loop_waits_for_;
    const auto muted = muted_.find(actor.id());
    return muted != muted_.end() ? std::optional{muted->second} : std::nullopt;
  }
  // A thread that is no actor's own may be this actor's, or one that it needs for its turn.
  const std::lock_guard lock{mutex_};
  auto found = std::ranges::find(threads_, actor.id(), &waiting_thread::actor);
  if (found == threads_.end()) found = std::ranges::find(threads_, caf::actor_id{0}, &waiting_thread::actor);
  return found != threads_.end() ? std::optional{(*found)->receiver} : std::nullopt;
}

}  // namespace comm::detail
