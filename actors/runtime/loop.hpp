#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/caf/own_system.hpp"
#include "actors/runtime/run_queue.hpp"
#include "libcomm/dispatcher.hpp"
#include "libcomm/reactor/idle_governor.hpp"
#include "libcomm/reactor/poll_hint.hpp"
#include "libcomm/reactor/poll_set.hpp"
#include "libcomm/reactor/time_slice.hpp"

namespace comm::detail {

/// Runs CAF's jobs for a loop or a pool.
class job_runner {
public:
  /// Handles the job's mail until `slice` is over. True if the job wants another turn; otherwise the queue's hold on
  /// it is gone.
  virtual bool resume(caf::resumable* job, time_slice& slice) = 0;
  virtual void discard(caf::resumable* job) = 0;
  /// It is one of libcomm's own actors, and can have a turn within another's handler.
  virtual bool can_nest(caf::resumable* job) = 0;

protected:
  ~job_runner() = default;
};

/// An I/O actor, as the run queue sees it.
class pollable {
public:
  struct turn_result {
    std::size_t events = 0;
    /// Without this it leaves the queue, until a message, a descriptor or a timer makes it ask again.
    bool wants_next_turn = true;
  };

  /// Does a bounded amount of work.
  virtual turn_result take_turn() = 0;
  /// The loop is about to sleep. False if the actor has work; true promises that new work makes a watched descriptor
  /// ready or a timer fire.
  virtual bool arm() = 0;
  /// True promises that it has no work until a word given to `hint` changes, or a descriptor is ready.
  virtual bool fill_poll_hint(poll_hint& /*hint*/) { return false; }
  /// It calls no code of the application's, and so can have a turn within a handler.
  [[nodiscard]] virtual bool can_nest() const noexcept { return false; }
  /// The queue lets go of it, which may destroy it.
  virtual void on_dequeued() noexcept = 0;

protected:
  ~pollable() = default;

private:
  friend class loop;

  /// Chains those that have had this turn and want the next.
  pollable* polled_before_ = nullptr;
};

/// A worker's thread of control: runs its queue, fires timers, and sleeps when idle. Only its owner may call it, except
/// where a call says otherwise.
///
/// Actors with mail and callbacks join the queue at its back, and I/O actors at its front. A turn runs the queue until
/// that is empty or a time slice is over. So I/O waits for at most one slice and one handler, however long the queue.
///
/// [posted] a poster queues, then takes `armed_`; the owner sets `armed_`, then looks at the queue. Both are
///          sequentially consistent, so either the owner stays awake or the poster rings.
class loop final : public clock_host {
public:
  loop(const settings& config, int ranks_per_cpu, const time_source& time);

  void use(job_runner* runner) noexcept { runner_ = runner; }

  /// What `comm-top` and the trace see of this loop and its actors.
  [[nodiscard]] telemetry& view() noexcept { return view_; }

  /// Any thread.
  [[nodiscard]] bool is_current() const noexcept override {
    return owner_.load(std::memory_order_relaxed) == this_thread();
  }
  /// Makes the calling thread the owner. The last owner must be done with it.
  void claim() noexcept { owner_.store(this_thread(), std::memory_order_relaxed); }
  void disown() noexcept { owner_.store(nullptr, std::memory_order_relaxed); }
  /// The owner is inside a handler or a callback.
  [[nodiscard]] bool is_turning() const noexcept { return turning_; }
  /// The owner is in a callback or a source of the application's, or is not turning the loop at all.
  [[nodiscard]] bool is_with_application() const noexcept { return !turning_ || in_callback_; }
  /// The owner is within `run_library_until`.
  [[nodiscard]] bool is_nested() const noexcept { return is_nested_; }
  /// While it turns, the stack below this address holds the local variables of handlers and callbacks.
  [[nodiscard]] const void* turn_frame() const noexcept { return turn_frame_; }
  /// An actor has mail or a callback is due, counting what other threads have handed over.
  [[nodiscard]] bool has_ready_actors() const noexcept {
    return has_handlers_queued() || has_posted_.load(std::memory_order_relaxed);
  }

  /// Waiting may begin with a spin.
  [[nodiscard]] bool may_spin() const noexcept { return governor_.may_spin(); }

  /// The events of all I/O actors' turns so far.
  [[nodiscard]] std::uint64_t io_events() const noexcept { return io_events_; }

  /// Any thread. Takes over one hold on the job.
  void schedule(caf::resumable* job) {
    if (!is_current()) return schedule_from_afar(job);
    queue_.push_back(runnable{job});
    wake_if_armed();
  }
  /// For an I/O actor that is not in the queue.
  void schedule(pollable& actor);
  /// Runs the request's callback in its turn, then frees the request.
  void schedule(request_state& request);
  /// Any thread. Runs `action` in a later turn, unless the loop has closed.
  void post(std::function<void()> action) override;
  /// Wakes the loop if it is about to sleep. Call it after adding work.
  void wake_if_armed() noexcept {
    if (armed_.load(std::memory_order_relaxed)) wake();
  }

  [[nodiscard]] poll_set& descriptors() noexcept { return descriptors_; }
  /// While the sum of the changes is above 0, descriptors are checked on every turn.
  void need_descriptors(int change) noexcept;
  /// Connections that are being made, for which an application's loop must not sleep long.
  void count_handshakes(int change) noexcept { handshakes_ += change; }
  [[nodiscard]] bool has_handshakes() const noexcept { return handshakes_ != 0; }

  /// Any thread.
  [[nodiscard]] time_point now() const noexcept override { return time_.now(); }
  [[nodiscard]] bool has_real_time() const noexcept override { return time_.is_real(); }
  timer_id run_at(time_point when, std::function<void()> action) override;
  void cancel(timer_id& timer) override { timers_.cancel(timer); }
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
    check_coarse_clock();
    for (idle_since_ = {}; !done();) {
      if (turn() != 0)
        idle_since_ = {};
      else if (!done())
        idle();
    }
  }

  /// For a sender that waits inside `send`: takes at least one turn, in which only libcomm's own actors run. The
  /// application's handlers and callbacks keep their order for later.
  void run_library_until(const std::function<bool()>& done);
  /// Call it before a wait or a test returns. The application need not turn the loop again, and peers may depend on
  /// the mail that libcomm's own actors have left for each other, or on frames that a link still holds.
  void finish_library_work() {
    if (has_held_frames_ || has_handlers_queued() || !return_hold_.expired()) [[unlikely]]
      drain_library_work();
  }
  /// A frame that no request waits for leaves only with its transport's next turn.
  void note_held_frame() noexcept { has_held_frames_ = true; }
  /// `finish_library_work` goes on while anyone has the result, so a timer must end that.
  [[nodiscard]] std::shared_ptr<void> hold_return();
  /// The running actor gives way after its present handler.
  void end_slice() noexcept { slice_.end(); }
  template <class Action>
  void call_application(Action action) {
    const flag_guard guard{in_callback_};
    action();
  }

  /// The worker has begun to close, so the application's sources are not called any more.
  void begin_closing() noexcept { is_closing_ = true; }
  [[nodiscard]] bool is_closing() const noexcept { return is_closing_; }
  /// Drops all that is queued, now and later.
  void close();

private:
  class flag_guard {
  public:
    explicit flag_guard(bool& flag) noexcept : flag_{flag} { flag_ = true; }
    flag_guard(const flag_guard&) = delete;
    flag_guard& operator=(const flag_guard&) = delete;
    ~flag_guard() { flag_ = false; }

  private:
    bool& flag_;
  };

  static const void* this_thread() noexcept { return __builtin_thread_pointer(); }

  [[nodiscard]] bool has_handlers_queued() const noexcept {
    return !queue_.empty() && queue_[queue_.size() - 1].what() != runnable::kind::poll;
  }
  std::size_t turn();
  std::size_t nested_turn(std::vector<runnable>& set_aside);
  void drain_library_work();
  void poll(pollable& actor);
  void run_handlers();
  void run_callback(request_state* due);
  void end_turn() noexcept;
  void poll_timers_and_fds();
  void read_clock() noexcept;
  void check_coarse_clock() noexcept;
  void take_posted();
  void idle();
  void yield();
  template <class Test>
  bool all_queued_agree(Test test);
  bool prepare_to_sleep();
  void wake() noexcept;
  void schedule_from_afar(caf::resumable* job);

  std::atomic<const void*> owner_{this_thread()};
  std::atomic<bool> armed_{false};
  std::atomic<bool> has_posted_{false};
  std::atomic<bool> signalled_{false};
  bool turning_ = false;
  bool in_callback_ = false;
  bool is_nested_ = false;
  bool has_held_frames_ = false;
  const void* turn_frame_ = nullptr;
  std::weak_ptr<void> return_hold_;
  bool is_closing_ = false;
  /// Descriptors may have become ready while nobody looked.
  bool must_check_ = false;
  bool idle_clock_is_stale_ = false;
  int turns_to_timers_ = 0;
  int descriptor_needs_ = 0;
  int handshakes_ = 0;
  std::size_t events_ = 0;
  std::uint64_t io_events_ = 0;
  run_queue queue_;
  /// Within a turn: the I/O actor that has last asked for the next one.
  pollable* last_polled_ = nullptr;
  job_runner* runner_ = nullptr;

  const time_source& time_;
  time_slice slice_{time_};
  telemetry view_;
  duration descriptor_interval_;
  idle_governor governor_;
  time_point last_descriptor_check_;
  time_point idle_since_;
  timer_queue timers_;
  poll_set descriptors_;

  std::mutex posted_mutex_;
  std::vector<caf::resumable*> posted_jobs_;
  std::vector<std::function<void()>> posted_actions_;
  bool closed_ = false;
};

}  // namespace comm::detail
