#pragma once

#include <unordered_map>

#include "actors/runtime/runtime.hpp"

namespace comm::detail {

/// Watches a rank's actors work off their mail at the end of a job.
///
/// A queue that reaches a new low makes progress, which actors that talk for ever cannot keep up. A mailbox is refilled
/// from its senders' backlogs, and shows only what its actor has fetched. So after any queue's new low, each may rise a
/// few more times, and its falls between those count too.
class drain_watch {
public:
  struct work_left {
    /// Messages in mailboxes; there may be more.
    std::size_t mail = 0;
    /// An actor is busy, on whatever thread.
    bool is_busy = false;
  };

  enum class progress : std::uint64_t {
    none,
    active,   ///< mail comes and goes, which may be the flush working through a slow link
    flushed,  ///< the backlog that a flush waits for has got shorter
    falling,
    new_low,
  };

  /// Signs of work that may never end put a deadline off by at most so many shutdown timeouts.
  static constexpr int most_timeouts = 6;

  explicit drain_watch(const runtime& env) : env_{env} {}

  [[nodiscard]] work_left look(const std::vector<caf::strong_actor_ptr>& actors) const;
  /// Mail whose handler is a task that still waits. `look` leaves it out, because such a task may await `quiesce`.
  [[nodiscard]] static std::size_t half_handled(const std::vector<caf::strong_actor_ptr>& actors);
  /// Since the last call. `backlog` is the number of messages that wait to leave the rank.
  progress measure(const std::vector<caf::strong_actor_ptr>& actors, std::size_t backlog);
  /// A queue on any rank has reached a new low.
  void on_new_low() noexcept;

private:
  static constexpr int most_refills = 2;

  struct history {
    std::size_t last = 0;
    std::size_t low = 0;
    std::size_t high = 0;
    int refills = 0;

    progress add(std::size_t length) noexcept;
  };

  /// CAF does not list its detached actors, so one is known only once another process has had its handle.
  [[nodiscard]] bool has_unknown_actors(std::size_t known) const;

  const runtime& env_;
  std::unordered_map<caf::actor_id, history> mailboxes_;
  history backlog_;
  std::optional<time_point> start_;
  std::uint64_t unknown_cpu_time_ = 0;
};

}  // namespace comm::detail
