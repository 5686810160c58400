// Lets libcomm act between an event-based actor's `quit` and the destruction of its state and its handlers.
//
// CAF tells attachables of an exit only after that. But `quit` drops the response handlers first, so a guard is the
// actor's table of continuations, whose destructor runs in time. Like any response handler, it keeps an actor from
// ending for want of a behavior.
#pragma once

#include "actors/caf/context.hpp"

namespace comm::detail {

/// Has the actor keep its state and its handlers until the result is dropped. Only for an actor on the loop.
using exit_postponer = std::function<std::shared_ptr<void>()>;
/// Runs on the actor's thread, within `quit` or right after the handler that called it.
using quit_handler = std::function<void(const exit_postponer& postpone)>;

enum class guard_term {
  /// While it has a continuation or a task.
  continuations,
  /// Until `release_exit_guard`.
  until_released,
  /// For an actor on the loop, where `resume_guarded` sees to it that the guard alone does not keep it alive.
  life,
};

/// Call it only in `self`'s own handlers. An actor has one `on_quit` at a time. Gives what `until_released` needs.
reply_address guard_exit(caf::scheduled_actor& self, guard_term term, quit_handler on_quit);
/// Any thread.
void release_exit_guard(caf::abstract_actor& self, reply_address guard);

/// Bits of an actor's flags that CAF leaves unused.
inline constexpr int is_guarded_flag = 0x40000000;
inline constexpr int is_postponed_flag = 0x20000000;

inline bool is_guarded_for_life(const caf::abstract_actor& actor) noexcept {
  return actor.getf(is_guarded_flag);
}

/// The job that `resume_guarded` runs on this thread.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local caf::resumable* running_job = nullptr;

class task_frame;

/// The task whose own code runs on this thread. It is null while that task begins to wait.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local task_frame* running_task = nullptr;

/// It has that guard, and this thread runs it.
inline bool is_guarded_caller(const caf::abstract_actor& actor) noexcept {
  return is_guarded_for_life(actor) && running_job == static_cast<const caf::scheduled_actor*>(&actor);
}

/// Null unless this thread is the loop or of the pool, and runs an actor.
caf::scheduled_actor* running_actor();

/// True if the actor needs another turn.
bool end_guarded_turn(caf::scheduled_actor& actor, caf::resumable::resume_result result);

/// As `compat::resume`.
inline caf::resumable::resume_result resume_guarded(caf::resumable& job, compat::context& place, time_slice& slice) {
  caf::resumable* const outer = std::exchange(running_job, &job);
  const auto result = compat::resume(job, place, slice);
  running_job = outer;
  if (job.subtype() != caf::resumable::scheduled_actor) return result;
  auto& actor = static_cast<caf::scheduled_actor&>(job);
  const bool may_end = actor.getf(is_guarded_flag | is_postponed_flag) && !actor.has_behavior();
  return may_end && end_guarded_turn(actor, result) ? caf::resumable::resume_later : result;
}

}  // namespace comm::detail
