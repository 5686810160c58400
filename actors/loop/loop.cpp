#include "actors/loop/loop.hpp"

#include <sched.h>

#include <algorithm>
#include <ctime>

#include "libcomm/telemetry/shown_turn.hpp"

namespace comm::detail {
namespace {

/// Reading the clock costs as much as an idle turn.
constexpr int turns_per_clock_read = 32;
/// A yield counts as several turns, since others may run for long in it.
constexpr int turns_per_yield = 2;
/// Actors woken by actors run in the same turn, up to this many, before I/O gets its next one.
constexpr std::size_t resumes_per_turn = 64;

class flag_guard {
public:
  explicit flag_guard(bool& flag) noexcept : flag_{flag} { flag_ = true; }
  flag_guard(const flag_guard&) = delete;
  flag_guard& operator=(const flag_guard&) = delete;
  ~flag_guard() { flag_ = false; }

private:
  bool& flag_;
};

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
    ready_.insert(ready_.end(), posted_jobs_.begin(), posted_jobs_.end());
    posted_jobs_.clear();
    actions.swap(posted_actions_);
  }
  events_ += actions.size();
  for (auto& action : actions) action();
}

// Members

void loop::call_back(request_state& request) {
  callbacks_.push_back(&request);
  disturb();
}

void loop::add(poller& source, poll_rate rate) {
  const auto found = std::ranges::find(sources_, &source, &source_entry::source);
  if (found == sources_.end())
    sources_.push_back({&source, rate});
  else
    found->rate = rate;
  disturb();
}

void loop::remove(poller& source) noexcept {
  for (auto& entry : sources_)
    if (entry.source == &source) entry.source = nullptr;
  has_removed_ = true;
}

void loop::need_descriptors(int change) noexcept {
  descriptor_needs_ += change;
  turns_to_housekeeping_ = 0;
}

timer_id loop::run_at(time_point when, std::function<void()> action) {
  disturb();
  return timers_.add(when, std::move(action));
}

// Turning

void loop::read_clock() noexcept {
  last_clock_ = now();
  view_.head().last_turn = duration{last_clock_.time_since_epoch()}.count();
  view_.head().asleep = 0;
}

void loop::keep_house() {
  const bool every_turn = descriptor_needs_ > 0 || descriptor_interval_ == duration{};
  turns_to_housekeeping_ = every_turn ? 0 : turns_per_clock_read;
  read_clock();
  if (std::exchange(must_check_, false) || every_turn || last_clock_ - last_descriptor_check_ >= descriptor_interval_) {
    armed_.store(false, std::memory_order_relaxed);
    last_descriptor_check_ = last_clock_;
    events_ += descriptors_.dispatch();
  }
  events_ += timers_.fire(last_clock_);
}

void loop::notice_absence() noexcept {
  // The coarse clock is nearly free, and keeps slow handlers and rare callers from starving timers and descriptors.
  timespec coarse{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
  if (std::exchange(last_coarse_tick_, coarse.tv_nsec ^ coarse.tv_sec) != last_coarse_tick_) turns_to_housekeeping_ = 0;
}

void loop::run_actors() {
  for (std::size_t resumed = 0; !ready_.empty() && resumed < resumes_per_turn;) {
    running_.swap(ready_);
    bool unfinished = false;
    for (next_running_ = 0; next_running_ < running_.size(); ++resumed, ++events_) {
      caf::resumable* job = running_[next_running_++];
      if (!runner_->resume(job)) continue;
      ready_.push_back(job);
      unfinished = true;
    }
    running_.clear();
    if (unfinished) break;
  }
  notice_absence();
}

void loop::run_callback(request_state& request) {
  const shown_turn shown{view_, stats_head::in_callback};
  request.callback(request.result);
}

void loop::run_callbacks() {
  std::size_t called = 0;
  const auto forget_called = [&] { callbacks_.erase(callbacks_.begin(), callbacks_.begin() + std::ptrdiff_t(called)); };
  try {
    for (const std::size_t count = callbacks_.size(); called < count; ++events_) {
      const std::unique_ptr<request_state> request{callbacks_[called++]};
      run_callback(*request);
    }
  } catch (...) {
    forget_called();
    throw;
  }
  forget_called();
  notice_absence();
}

std::size_t loop::turn() {
  const flag_guard guard{turning_};
  events_ = 0;
  if (--turns_to_housekeeping_ < 0) keep_house();
  if (has_posted_.load(std::memory_order_relaxed)) take_posted();
  const bool slow_ones_too = ++turns_ % 8 == 0;
  // By index, because a source may add another.
  for (std::size_t i = 0; i < sources_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    const auto [source, rate] = sources_[i];
    if (source != nullptr && (slow_ones_too || rate == poll_rate::every_turn)) events_ += source->take_turn();
  }
  if (has_removed_) {
    has_removed_ = false;
    std::erase_if(sources_, [](const source_entry& entry) { return entry.source == nullptr; });
  }
  if (!ready_.empty()) run_actors();
  if (!callbacks_.empty()) run_callbacks();
  return events_;
}

std::size_t loop::progress() {
  notice_absence();
  return turn();
}

std::size_t loop::progress_fully() {
  must_check_ = true;
  turns_to_housekeeping_ = 0;
  return turn();
}

// Sleeping

bool loop::arm_sources() {
  if (!ready_.empty() || !callbacks_.empty()) return false;
  for (const auto& entry : sources_)
    if (entry.source != nullptr && !entry.source->arm()) return false;
  if (const time_point due = timers_.next(); due != time_point::max()) {
    turns_to_housekeeping_ = 0;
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
  turns_to_housekeeping_ = 0;
  descriptors_.silence();
  const bool may_sleep = !signalled_.exchange(false) && arm_sources() && !descriptors_.any_ready();
  view_.head().asleep = may_sleep ? 1 : 0;
  return may_sleep;
}

void loop::give_way() {
  poll_hint watcher;
  const bool has_lookout = ready_.empty() && callbacks_.empty() && std::ranges::all_of(sources_, [&](auto& entry) {
                             return entry.source == nullptr || entry.source->fill_poll_hint(watcher);
                           });
  for (;;) {
    ::sched_yield();
    turns_to_housekeeping_ -= turns_per_yield;
    if (!has_lookout || watcher.sees_change() || has_posted_.load(std::memory_order_relaxed)) return notice_absence();
    if (turns_to_housekeeping_ % (4 * turns_per_yield) < turns_per_yield) notice_absence();
    if (turns_to_housekeeping_ <= 0) return;
  }
}

void loop::rest() {
  if (idle_since_ == time_point{}) {
    idle_since_ = last_clock_;
    idle_clock_is_stale_ = true;
  } else if (idle_clock_is_stale_ && last_clock_ != idle_since_) {
    // The spell counts from the first reading of the clock within it.
    idle_since_ = last_clock_;
    idle_clock_is_stale_ = false;
  }
  switch (governor_.next(idle_since_, last_clock_)) {
    case idle_governor::step::spin: return;
    case idle_governor::step::yield:
      give_way();
      // Timing each yield would slow a crowd by a tenth. A long one spans a tick, which makes housekeeping due.
      if (turns_to_housekeeping_ <= 0) governor_.yielded(last_clock_, now());
      return;
    case idle_governor::step::sleep: break;
  }
  if (!arm_sources()) return;
  view_.head().asleep = 1;
  {
    const flag_guard guard{turning_};
    descriptors_.sleep_and_dispatch(armed_);
  }
  read_clock();
  last_descriptor_check_ = last_clock_;
  governor_.woke(last_clock_ - idle_since_);
  idle_since_ = {};
}

void loop::close() {
  std::vector<std::function<void()>> actions;
  {
    const std::lock_guard lock{posted_mutex_};
    closed_ = true;
    has_posted_.store(false, std::memory_order_relaxed);
    ready_.insert(ready_.end(), posted_jobs_.begin(), posted_jobs_.end());
    posted_jobs_.clear();
    actions.swap(posted_actions_);
  }
  disown();
  for (auto* job : std::exchange(ready_, {})) runner_->discard(job);
  for (auto* request : std::exchange(callbacks_, {})) delete request;
  timers_.clear();
}

}  // namespace comm::detail
