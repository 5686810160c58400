// Slows down those who send more mail than its receivers take. CAF's `send` cannot fail, so a sender is held instead:
// a thread waits inside `send`, and an actor on the loop is muted, which means that it gets no further turn.
//
// Senders are held while the rank's backlogs together are over `backlog_limit`, and only those with mail in a backlog.
// Each backlog's `mail_sender` probes its receiver, and lifts the hold for a while where waiting cannot help.
#pragma once

#include <condition_variable>
#include <set>

#include <comm/job.hpp>

#include "actors/mail/mail_frames.hpp"
#include "actors/mail/mail_port.hpp"
#include "actors/mail/mail_scale.hpp"

namespace comm::detail {

/// A peer's actor.
struct receiver_key {
  int peer = -1;
  caf::actor_id id = 0;

  auto operator<=>(const receiver_key&) const = default;
};

/// The sum of all of a worker's backlogs.
struct backlog_load {
  /// By `mail_cost`, which is about what the mail will take in mailboxes.
  std::size_t cost = 0;
  /// What it takes here.
  std::size_t memory = 0;
};

class send_throttle {
public:
  send_throttle(const runtime& env, const mail_port& port, const type_list& user_types);

  // For proxies, on any thread
  /// False while no sender can have to wait.
  [[nodiscard]] bool is_active() const noexcept {
    return (cost_.load(std::memory_order_relaxed) | in_transit_.load(std::memory_order_relaxed)) != 0;
  }
  [[nodiscard]] bool has_mail_in_transit() const noexcept { return in_transit_.load(std::memory_order_relaxed) != 0; }
  /// A run is admitted as a whole, so it is small beside the limits.
  [[nodiscard]] std::size_t longest_run() const noexcept { return transit_limit_ / 16 / mail_cost(0); }
  /// Call before sending. It may wait, and on the loop it may run libcomm's own actors meanwhile.
  void admit(receiver_key to, const caf::mailbox_element& mail, const compat::waker_context* waker);
  /// Counts mail that is on its way to its endpoint through mailboxes. Gives the amount for `end_transit`.
  std::size_t begin_transit(const caf::mailbox_element& mail);
  std::size_t begin_transit(std::size_t cost) noexcept {
    in_transit_.fetch_add(cost, std::memory_order_relaxed);
    return cost;
  }
  void end_transit(std::size_t cost) noexcept;

  /// The caller is a handler or a callback on the loop.
  [[nodiscard]] bool is_within_turn() const noexcept { return env_.turns->is_current() && env_.turns->is_turning(); }
  /// Counts mail whose receiver is gone, for the end of a job to tell what it has cut off.
  void count_dropped(std::size_t count) noexcept { dropped_.fetch_add(count, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_.load(std::memory_order_relaxed); }

  // For the endpoints, on the loop
  [[nodiscard]] backlog_load load() const noexcept {
    return {cost_.load(std::memory_order_relaxed), memory_.load(std::memory_order_relaxed)};
  }
  /// What the rank may keep, or put into one mailbox, before it fails.
  [[nodiscard]] std::size_t memory_limit() const noexcept { return memory_limit_; }
  /// `sender` is 0 unless it is a local actor.
  void add(receiver_key to, caf::actor_id sender, backlog_load more);
  void remove(backlog_load less);
  /// None of that sender's mail waits for that receiver any more.
  void forget_sender(caf::actor_id sender, receiver_key to);
  /// Senders to that receiver can be held from now on, or no longer.
  void hold(receiver_key to);
  void release(receiver_key to);
  [[nodiscard]] bool is_holding(receiver_key to);
  /// The loop itself waits for that receiver, within a handler.
  [[nodiscard]] bool is_loop_held_by(receiver_key to) const noexcept { return loop_waits_for_ == to; }
  /// Gives a turn to each actor that is muted for that receiver, if others wait for the actor.
  void serve_muted(receiver_key to);
  /// The receiver whose backlog keeps a local actor from its mail.
  [[nodiscard]] std::optional<receiver_key> holder_of(caf::abstract_actor& actor);
  /// Nobody is held any more.
  void close();
  /// The rank has told its actors to exit.
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }

private:
  struct waiting_thread {
    receiver_key receiver;
    /// 0 unless the thread is known to be that actor's own.
    caf::actor_id actor;
    std::condition_variable released{};
    bool is_released = false;
  };

  [[nodiscard]] bool is_over_limit() const noexcept { return cost_.load(std::memory_order_relaxed) > limit_; }
  /// A handler that goes on sending beyond this waits inside `send`.
  [[nodiscard]] bool must_hold_loop() const noexcept { return load().memory > limit_ + limit_ / 2; }
  /// On the loop, or under the lock.
  [[nodiscard]] std::optional<receiver_key> holder_for(receiver_key to, caf::actor_id sender) const;
  void admit_on_loop(receiver_key to, caf::actor_id sender);
  void wait_for_loop(std::unique_lock<std::mutex>& lock);
  void wait_for_receiver(std::unique_lock<std::mutex>& lock, receiver_key receiver, caf::actor_id actor);
  void release_all();
  void unmute(caf::actor_id actor);

  const runtime& env_;
  const mail_port& port_;
  const std::size_t limit_ = env_.config.backlog_limit;
  const std::size_t transit_limit_ = std::min(env_.config.mail_budget, limit_);
  const std::size_t memory_limit_ = std::max(env_.config.mail_memory, 2 * limit_);
  mail_scale scale_;

  // Only the loop writes these two.
  std::atomic<std::size_t> cost_{0};
  std::atomic<std::size_t> memory_{0};
  std::atomic<std::size_t> in_transit_{0};
  std::atomic<std::uint64_t> dropped_{0};

  // The loop's
  std::size_t added_since_progress_ = 0;
  std::optional<receiver_key> loop_waits_for_;
  std::unordered_map<caf::actor_id, receiver_key> muted_;
  std::set<std::pair<receiver_key, caf::actor_id>> muted_by_receiver_;

  /// The loop takes it only to write, and to look at the threads.
  std::mutex mutex_;
  std::set<receiver_key> holding_;
  /// While over the limit: where each sender's mail has last had to wait. A sender that has a new receiver for every
  /// message is held by this.
  std::unordered_map<caf::actor_id, receiver_key> last_backlog_;
  std::vector<waiting_thread*> threads_;
  std::condition_variable transit_has_fallen_;
  /// The loop has not taken the mail in transit for a while, so a thread that waited for it might be what it waits for.
  bool loop_is_away_ = false;
  bool is_closed_ = false;
};

}  // namespace comm::detail
