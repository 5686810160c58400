#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "libcomm/reactor/idle_governor.hpp"
#include "libcomm/reactor/poll_hint.hpp"
#include "libcomm/reactor/poll_set.hpp"
#include "libcomm/request_state.hpp"

namespace caf {
class resumable;
}

namespace comm::detail {

/// Runs CAF's jobs for a loop or a pool, which know nothing else of CAF.
class job_runner {
public:
  /// True if the job wants another turn; otherwise the queue's hold on it is gone.
  virtual bool resume(caf::resumable* job) = 0;
  virtual void discard(caf::resumable* job) = 0;

protected:
  ~job_runner() = default;
};

/// An I/O actor, which takes its turn on the loop without being sent a message.
class poller {
public:
  /// Does bounded work, and gives the number of things done.
  virtual std::size_t take_turn() = 0;
  /// False if it has work; true promises that new work makes a watched descriptor ready or a timer fire.
  virtual bool arm() = 0;
  /// True promises that it has no work until a word given to `watcher` changes, or a descriptor is ready.
  virtual bool fill_poll_hint(poll_hint& /*watcher*/) { return false; }

protected:
  ~poller() = default;
};

enum class poll_rate { every_turn, every_8th_turn };

/// A worker's thread of control: gives I/O actors and ready actors their turns, fires timers, and sleeps when idle.
/// Only its owner may call it, except where a call says otherwise.
///
/// [posted] a poster queues, then takes `armed_`; the owner sets `armed_`, then looks at the queue. Both are
///          sequentially consistent, so either the owner stays awake or the poster rings.
class loop {
public:
  loop(const settings& config, int ranks_per_cpu, const time_source& time);

  void use(job_runner* runner) noexcept { runner_ = runner; }

  /// What `comm-top` and the trace see of this loop and its actors.
  [[nodiscard]] telemetry& view() noexcept { return view_; }

  /// Any thread.
  [[nodiscard]] bool is_current() const noexcept { return owner_.load(std::memory_order_relaxed) == this_thread(); }
  /// Makes the calling thread the owner. The last owner must be done with it.
  void claim() noexcept { owner_.store(this_thread(), std::memory_order_relaxed); }
  void disown() noexcept { owner_.store(nullptr, std::memory_order_relaxed); }
  /// The owner is inside a handler or a callback.
  [[nodiscard]] bool is_turning() const noexcept { return turning_; }
  /// Also true while the loop has yet to take what other threads have handed it.
  [[nodiscard]] bool has_ready_actors() const noexcept {
    return !ready_.empty() || next_running_ < running_.size() || has_posted_.load(std::memory_order_relaxed);
  }

  /// Any thread. Takes over one hold on the job.
  void schedule(caf::resumable* job) {
    if (!is_current()) return schedule_from_afar(job);
    ready_.push_back(job);
    disturb();
  }
  /// Any thread. Runs `action` in a later turn.
  void post(std::function<void()> action);
  /// Runs the request's callback once no actor is running, then frees it.
  void call_back(request_state& request);
  /// There is new work that those who armed know nothing of.
  void disturb() noexcept {
    if (armed_.load(std::memory_order_relaxed)) wake();
  }

  /// Adding again only changes the rate. Both may be called from within a turn.
  void add(poller& source, poll_rate rate);
  void remove(poller& source) noexcept;
  [[nodiscard]] poll_set& descriptors() noexcept { return descriptors_; }
  /// While the sum of the changes is above 0, descriptors are checked on every turn.
  void need_descriptors(int change) noexcept;

  /// Any thread.
  [[nodiscard]] time_point now() const noexcept { return time_.now(); }
  timer_id run_at(time_point when, std::function<void()> action);
  void cancel(timer_id& timer) { timers_.cancel(timer); }
  [[nodiscard]] time_point next_timer() const noexcept { return timers_.next(); }

  /// One turn, for a caller that may have been away for long. Gives the number of events.
  std::size_t progress();
  /// A turn that certainly fires due timers and checks descriptors.
  std::size_t progress_fully();
  /// True if nothing is waiting; the descriptor then turns readable at the next event.
  bool arm();
  /// Any thread. Makes the descriptor readable, and the next `arm` fail.
  void signal() noexcept;
  /// A signal that has woken a sleeper is used up. An exchange, so that the caller sees what was done before it.
  void forget_signal() noexcept { signalled_.exchange(false); }

  template <class Done>
  void run_until(Done done) {
    notice_absence();
    for (idle_since_ = {}; !done();) {
      if (turn() != 0)
        idle_since_ = {};
      else if (!done())
        rest();
    }
  }

  /// Drops all that is queued, now and later.
  void close();

private:
  struct source_entry {
    poller* source;
    poll_rate rate;
  };

  static const void* this_thread() noexcept { return __builtin_thread_pointer(); }

  std::size_t turn();
  void keep_house();
  void read_clock() noexcept;
  void run_callback(request_state& request);
  void notice_absence() noexcept;
  void take_posted();
  void run_actors();
  void run_callbacks();
  void rest();
  void give_way();
  bool arm_sources();
  void wake() noexcept;
  void schedule_from_afar(caf::resumable* job);

  std::atomic<const void*> owner_{this_thread()};
  std::atomic<bool> armed_{false};
  std::atomic<bool> has_posted_{false};
  std::atomic<bool> signalled_{false};
  bool turning_ = false;
  /// Descriptors may have become ready while nobody looked.
  bool must_check_ = false;
  bool has_removed_ = false;
  bool idle_clock_is_stale_ = false;
  int turns_to_housekeeping_ = 0;
  int descriptor_needs_ = 0;
  std::size_t turns_ = 0;
  std::size_t events_ = 0;
  std::vector<source_entry> sources_;
  std::vector<caf::resumable*> ready_;
  std::vector<caf::resumable*> running_;
  std::size_t next_running_ = 0;
  std::vector<request_state*> callbacks_;
  job_runner* runner_ = nullptr;

  telemetry view_;
  const time_source& time_;
  duration descriptor_interval_;
  idle_governor governor_;
  time_point last_clock_;
  time_point last_descriptor_check_;
  time_point idle_since_;
  long last_coarse_tick_ = 0;
  timer_queue timers_;
  poll_set descriptors_;

  std::mutex posted_mutex_;
  std::vector<caf::resumable*> posted_jobs_;
  std::vector<std::function<void()>> posted_actions_;
  bool closed_ = false;
};

}  // namespace comm::detail
