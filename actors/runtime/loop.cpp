#include "actors/runtime/loop.hpp"

#include <sched.h>

#include "libcomm/telemetry/shown_turn.hpp"

namespace comm::detail {
namespace {

/// Reading the clock costs as much as an idle turn.
constexpr int turns_per_clock_read = 32;
/// A yield counts as several turns, since others may run for long in it.
constexpr int turns_per_yield = 2;
/// Several times the hops from any actor to the wire. There is a limit because peers may never stop sending.
constexpr int most_draining_turns = 32;

}  // namespace

loop::loop(const settings& config, int ranks_per_cpu, const time_source& time)
    : time_{time}, descriptor_interval_{config.descriptor_interval}, governor_{config.idle, ranks_per_cpu} {}

// Other threads

void loop::wake() noexcept {
  if (armed_.exchange(false)) descriptors_.ring();  // [posted]
}

void loop::schedule_from_afar(caf::resumable* job) {
  std::unique_lock lock{posted_mutex_};
  if (closed_) {
    lock.unlock();
    return runner_->discard(job);
  }
  posted_jobs_.push_back(job);
  has_posted_.store(true);  // [posted]
  wake();
}

void loop::post(std::function<void()> action) {
  const std::lock_guard lock{posted_mutex_};
  if (closed_) return;
  posted_actions_.push_back(std::move(action));
  has_posted_.store(true);  // [posted]
  wake();
}

void loop::signal() noexcept {
  signalled_.store(true);
  descriptors_.ring();
}

void loop::take_posted() {
  std::vector<std::function<void()>> actions;
  {
    const std::lock_guard lock{posted_mutex_};
    has_posted_.store(false, std::memory_order_relaxed);
    for (auto* job : posted_jobs_) queue_.push_back(runnable{job});
    posted_jobs_.clear();
    actions.swap(posted_actions_);
  }
  events_ += actions.size();
  for (auto& action : actions) action();
}

// Scheduling

void loop::schedule(pollable& actor) {
  queue_.push_front(runnable{&actor});
  wake_if_armed();
}

void loop::schedule(request_state& request) {
  queue_.push_back(runnable{&request});
  wake_if_armed();
}

void loop::need_descriptors(int change) noexcept {
  descriptor_needs_ += change;
  turns_to_timers_ = 0;
}

timer_id loop::run_at(time_point when, std::function<void()> action) {
  wake_if_armed();
  return timers_.add(when, std::move(action));
}

// Turning

void loop::read_clock() noexcept {
  view_.head().last_turn = duration{slice_.read_clock().time_since_epoch()}.count();
  view_.head().asleep = 0;
}

void loop::poll_timers_and_fds() {
  const bool every_turn = descriptor_needs_ > 0 || descriptor_interval_ == duration{};
  turns_to_timers_ = every_turn ? 0 : turns_per_clock_read;
  read_clock();
  if (std::exchange(must_check_, false) || every_turn ||
      slice_.last_reading() - last_descriptor_check_ >= descriptor_interval_) {
    armed_.store(false, std::memory_order_relaxed);
    last_descriptor_check_ = slice_.last_reading();
    events_ += descriptors_.dispatch();
  }
  events_ += timers_.fire(slice_.last_reading());
}

void loop::check_coarse_clock() noexcept {
  // Keeps slow handlers and rare callers from starving timers and descriptors.
  if (slice_.has_ticked()) turns_to_timers_ = 0;
}

inline void loop::poll(pollable& actor) {
  const auto [events, wants_next_turn] = actor.take_turn();
  events_ += events;
  io_events_ += events;
  if (wants_next_turn)
    actor.polled_before_ = std::exchange(last_polled_, &actor);
  else
    actor.on_dequeued();
}

void loop::run_callback(request_state* due) {
  const std::unique_ptr<request_state> request{due};
  const shown_turn shown{view_, stats_head::in_callback};
  call_application([&] { request->callback(request->result); });
}

void loop::run_handlers() {
  slice_.begin();
  for (bool is_first = true; !queue_.empty();) {
    const runnable next = queue_[0];
    if (next.what() != runnable::kind::poll && !std::exchange(is_first, false) && slice_.is_over()) {
      turns_to_timers_ = 0;
      return;
    }
    queue_.pop_front();
    if (next.what() == runnable::kind::poll) {
      poll(*next.as<pollable>());
      continue;
    }
    ++events_;
    if (next.what() == runnable::kind::callback)
      run_callback(next.as<request_state>());
    else if (runner_->resume(next.as<caf::resumable>(), slice_))
      queue_.push_back(next);
  }
  check_coarse_clock();
}

inline void loop::end_turn() noexcept {
  for (auto* actor = std::exchange(last_polled_, nullptr); actor != nullptr; actor = actor->polled_before_)
    queue_.push_front(runnable{actor});
  turning_ = false;
}

std::size_t loop::turn() {
  turning_ = true;
  has_held_frames_ = false;
  turn_frame_ = __builtin_frame_address(0);
  events_ = 0;
  try {
    if (--turns_to_timers_ < 0) poll_timers_and_fds();
    if (has_posted_.load(std::memory_order_relaxed)) take_posted();
    while (!queue_.empty()) {
      const runnable next = queue_[0];
      if (next.what() != runnable::kind::poll) {
        run_handlers();
        break;
      }
      queue_.pop_front();
      poll(*next.as<pollable>());
    }
  } catch (...) {
    // A callback may throw.
    end_turn();
    throw;
  }
  end_turn();
  return events_;
}

std::size_t loop::progress() {
  check_coarse_clock();
  return turn();
}

std::size_t loop::progress_fully() {
  must_check_ = true;
  turns_to_timers_ = 0;
  return turn();
}

// Turning within a handler

std::size_t loop::nested_turn(std::vector<runnable>& set_aside) {
  turning_ = true;
  has_held_frames_ = false;
  events_ = 0;
  if (--turns_to_timers_ < 0) poll_timers_and_fds();
  if (has_posted_.load(std::memory_order_relaxed)) take_posted();
  slice_.begin();
  for (std::size_t left = queue_.size(); left != 0 && !queue_.empty(); --left) {
    const runnable next = queue_[0];
    queue_.pop_front();
    if (next.what() == runnable::kind::poll && next.as<pollable>()->can_nest()) {
      poll(*next.as<pollable>());
    } else if (next.what() == runnable::kind::job && runner_->can_nest(next.as<caf::resumable>())) {
      ++events_;
      if (runner_->resume(next.as<caf::resumable>(), slice_)) queue_.push_back(next);
    } else {
      set_aside.push_back(next);
    }
  }
  end_turn();
  return events_;
}

void loop::run_library_until(const std::function<bool()>& done) {
  const flag_guard nested{is_nested_};
  const bool was_turning = turning_;
  const std::uint64_t running = view_.head().running;
  std::vector<runnable> set_aside;
  // The I/O actors that have had the outer turn are back in the queue after this.
  end_turn();
  turns_to_timers_ = 0;
  for (idle_since_ = {};;) {
    const std::size_t events = nested_turn(set_aside);
    if (done()) break;
    if (events != 0 || has_handlers_queued())
      idle_since_ = {};
    else
      idle();
  }
  for (; !queue_.empty(); queue_.pop_front()) set_aside.push_back(queue_[0]);
  for (const runnable each : set_aside) {
    if (each.what() == runnable::kind::poll)
      queue_.push_front(each);
    else
      queue_.push_back(each);
  }
  view_.head().running = running;
  turning_ = was_turning;
  events_ = 1;
  slice_.end();
  // The application may be about to sleep on a descriptor whose news has been used up here.
  if (!was_turning) signal();
}

void loop::drain_library_work() {
  int turns = 0;
  run_library_until([&] {
    if (!return_hold_.expired()) return false;
    // Another turn follows only one with events, so that this does not sleep.
    return events_ == 0 || !(has_held_frames_ || has_handlers_queued()) || ++turns == most_draining_turns;
  });
}

std::shared_ptr<void> loop::hold_return() {
  auto hold = return_hold_.lock();
  if (!hold) return_hold_ = hold = std::make_shared<char>();
  return hold;
}

// Sleeping

template <class Test>
bool loop::all_queued_agree(Test test) {
  // The test may add to the queue.
  for (std::size_t place = 0; place < queue_.size(); ++place)
    if (has_handlers_queued() || !test(*queue_[place].as<pollable>())) return false;
  return !has_handlers_queued();
}

bool loop::prepare_to_sleep() {
  const std::size_t queued = queue_.size();
  if (!all_queued_agree([](pollable& actor) { return actor.arm(); }) || queue_.size() != queued) return false;
  if (const time_point due = timers_.next(); due != time_point::max()) {
    turns_to_timers_ = 0;
    if (due <= now()) return false;
    descriptors_.set_alarm(due);
  }
  armed_.store(true);  // [posted]
  if (!has_posted_.load()) return true;
  armed_.store(false, std::memory_order_relaxed);
  return false;
}

bool loop::arm() {
  armed_.store(false, std::memory_order_relaxed);
  must_check_ = true;
  turns_to_timers_ = 0;
  descriptors_.silence();
  const bool may_sleep = !signalled_.exchange(false) && prepare_to_sleep() && !descriptors_.any_ready();
  view_.head().asleep = may_sleep ? 1 : 0;
  return may_sleep;
}

void loop::yield() {
  poll_hint hint;
  const bool has_hint = all_queued_agree([&](pollable& actor) { return actor.fill_poll_hint(hint); });
  for (;;) {
    ::sched_yield();
    turns_to_timers_ -= turns_per_yield;
    if (!has_hint || hint.sees_change() || has_posted_.load(std::memory_order_relaxed)) return check_coarse_clock();
    if (turns_to_timers_ % (4 * turns_per_yield) < turns_per_yield) check_coarse_clock();
    if (turns_to_timers_ <= 0) return;
  }
}

void loop::idle() {
  if (idle_since_ == time_point{}) {
    idle_since_ = slice_.last_reading();
    idle_clock_is_stale_ = true;
  } else if (idle_clock_is_stale_ && slice_.last_reading() != idle_since_) {
    // The spell counts from the first reading of the clock within it.
    idle_since_ = slice_.last_reading();
    idle_clock_is_stale_ = false;
  }
  switch (governor_.next(idle_since_, slice_.last_reading())) {
    case idle_governor::step::spin: return;
    case idle_governor::step::yield:
      yield();
      // Timing each yield would slow a crowd by a tenth. A long one spans a tick, which makes the timers due.
      if (turns_to_timers_ <= 0) governor_.yielded(slice_.last_reading(), now());
      return;
    case idle_governor::step::sleep: break;
  }
  if (!prepare_to_sleep()) return;
  view_.head().asleep = 1;
  {
    const flag_guard guard{turning_};
    descriptors_.sleep_and_dispatch(armed_);
  }
  read_clock();
  last_descriptor_check_ = slice_.last_reading();
  governor_.woke(slice_.last_reading() - idle_since_);
  idle_since_ = {};
}

void loop::close() {
  std::vector<std::function<void()>> actions;
  {
    const std::lock_guard lock{posted_mutex_};
    closed_ = true;
    has_posted_.store(false, std::memory_order_relaxed);
    for (auto* job : posted_jobs_) queue_.push_back(runnable{job});
    posted_jobs_.clear();
    actions.swap(posted_actions_);
  }
  disown();
  while (!queue_.empty()) {
    const runnable next = queue_[0];
    queue_.pop_front();
    switch (next.what()) {
      case runnable::kind::poll: next.as<pollable>()->on_dequeued(); break;
      case runnable::kind::job: runner_->discard(next.as<caf::resumable>()); break;
      case runnable::kind::callback: delete next.as<request_state>(); break;
    }
  }
  timers_.clear();
}

}  // namespace comm::detail
