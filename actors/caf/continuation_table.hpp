#pragma once

#include <unordered_map>

#include "actors/caf/exit_guard.hpp"
#include "actors/caf/exit_watch.hpp"

namespace comm::detail {

class task_host;

/// An actor's continuations. CAF searches response handlers one by one, so they all share one. That handler owns the
/// table, which goes when it has run for the last time, or when CAF drops the actor's handlers.
class continuation_table : public std::enable_shared_from_this<continuation_table> {
public:
  struct entry {
    std::unique_ptr<continuation> next;
    exit_watch monitor;
  };
  using entry_map = std::unordered_map<std::uint64_t, entry>;

  static std::shared_ptr<continuation_table> of(caf::scheduled_actor& self);

  explicit continuation_table(caf::scheduled_actor& self);
  continuation_table(const continuation_table&) = delete;
  continuation_table& operator=(const continuation_table&) = delete;
  ~continuation_table();

  std::pair<reply_address, entry&> add(std::unique_ptr<continuation> next);
  void remove(reply_address which);
  /// For an actor that has quit: destroys `remains` once nothing can touch its memory.
  void keep(std::unique_ptr<continuation> remains) {
    entries_[++last_number_] = {std::move(remains)};
    has_remains_ = true;
  }
  /// See `guard_exit`. A resumption without a continuation releases one guard.
  reply_address guard(guard_term term, quit_handler on_quit);
  /// A continuation has yet to run, or a guard to be released.
  [[nodiscard]] bool expects_responses() const noexcept { return !entries_.empty() || guards_ != 0; }

  /// Null unless the actor has a task.
  task_host* tasks = nullptr;
  /// See `unfinished_handlers`.
  std::atomic<std::size_t> handler_tasks{0};

private:
  [[nodiscard]] bool is_needed() const noexcept { return expects_responses() || is_guarded_for_life(self_); }
  void arm();
  void run(resumption& message);

  caf::scheduled_actor& self_;
  caf::message_id response_;
  bool is_armed_ = false;
  bool has_remains_ = false;
  entry_map entries_;
  std::uint64_t last_number_ = 0;
  std::size_t guards_ = 0;
  quit_handler on_quit_;
};

/// Any thread. The actor's handlers that are tasks and have yet to end.
std::size_t unfinished_handlers(const caf::abstract_actor& actor);

/// What an `exit_postponer` does. The actor also keeps `continuations` meanwhile.
std::shared_ptr<void> postpone_exit(caf::scheduled_actor& self, continuation_table::entry_map continuations);

}  // namespace comm::detail
