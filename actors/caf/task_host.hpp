// An actor's tasks. See "Tasks" in docs/architecture.md.
#pragma once

#include <list>
#include <map>

#include <comm/task.hpp>

#include "actors/caf/continuation_table.hpp"
#include "actors/caf/responses.hpp"

namespace comm::detail {

/// A task that has been started, and not awaited.
struct top_task final : wait_parent {
  /// The answer to a request that it has made and not yet awaited.
  using early_answer = std::optional<caf::message>;

  top_task(frame_wait&& started, task_role kind) noexcept : root{std::move(started)}, role{kind} {}

  void on_end(wait_node& /*child*/) override { has_ended = true; }

  frame_wait root;
  task_role role;
  bool has_ended = false;
  caf::response_promise promise;
  std::list<top_task>::iterator place;

  // Its requests, by `request_number`. Those after the first number and up to the second were made while it waited, or
  // in its earlier runs.
  std::uint64_t before_start = 0;
  std::uint64_t before_run = 0;
  /// How many it has awaited in this run.
  std::uint64_t awaited = 0;
  /// Those of them that it has stopped waiting for.
  std::vector<std::uint64_t> withdrawn;
  std::map<std::uint64_t, early_answer> early;
};

/// Keeps the frame's memory from being used again, even when the task has been destroyed.
std::shared_ptr<void> hold_memory(const task_frame& frame);

/// It exists while the actor has a task, and lives in the handler for `wakeup_id`. So CAF destroys it when the actor
/// quits. The tasks then go to the table of continuations, which keeps them until nothing can touch their frames.
class task_host {
public:
  static void start(caf::scheduled_actor& self, frame_wait&& started, task_role role);
  /// For a `wakeup_id` of an actor that has not quit.
  static void wake(resumption& message);

  task_host(const task_host&) = delete;
  task_host& operator=(const task_host&) = delete;

  [[nodiscard]] caf::scheduled_actor& self() const noexcept { return self_; }
  [[nodiscard]] bool has_quit() const noexcept { return compat::has_quit(self_); }
  /// For a send that could end at once. A loop of them, or a chain of tasks that start each other, must still give up
  /// its turn.
  bool may_skip_mailbox() noexcept { return ++sends_in_a_row_ <= 16; }

  /// For a request of its actor's. Gives the answer if that is there already.
  top_task::early_answer expect(response_wait& wait, caf::message_id response);
  void withdraw(const response_wait& wait, caf::message_id response);
  sleep_wait::key add_sleeper(sleep_wait& wait, duration time);
  void remove_sleeper(const sleep_wait& wait, sleep_wait::key key);
  void begin_hold();
  void end_hold();

private:
  class hold;
  class wakeup_handler;
  class answer_handler;
  class early_answer_handler;

  struct sleepers {
    sleepers(caf::scheduled_actor& self, std::uint64_t id) noexcept : response{id}, timer{self, response} {}

    caf::message_id response;
    compat::response_timer timer;
    /// When the next response comes at the latest.
    caf::actor_clock::time_point due = caf::actor_clock::time_point::max();
    /// A response that did not come from the timer is in the mailbox.
    bool is_posted = false;
    std::map<sleep_wait::key, sleep_wait*> waits;
  };

  explicit task_host(std::shared_ptr<continuation_table> table, caf::scheduled_actor& self);
  ~task_host();

  /// `step` begins or resumes `task`.
  template <class Step>
  void run(top_task& task, Step step);
  /// The same, for mail that the task has waited for.
  template <class Step>
  void resume(top_task& task, Step step);
  void finish(top_task& task);
  void fail(top_task& task, std::exception_ptr problem);
  void keep_early_answers(top_task& task);
  void forget_request(std::uint64_t number);
  void on_response();
  void wake_sleeper(sleepers& queue);
  void set_timer(sleepers& queue);
  sleepers& sleepers_of(const sleep_wait& wait) { return wait.context().holds_mail ? held_sleepers_ : sleepers_; }

  std::shared_ptr<continuation_table> table_;
  caf::scheduled_actor& self_;
  /// Its handler, and the calls that are under way. Only the actor's turns touch it, so it is not atomic.
  int holders_ = 0;
  /// Null once CAF has dropped it.
  wakeup_handler* handler_ = nullptr;
  std::list<top_task> tasks_;
  int holds_ = 0;
  std::size_t sends_in_a_row_ = 0;
  /// A `stop_requested` came while the actor had no behavior.
  bool has_missed_stop_ = false;
  sleepers sleepers_{self_, compat::wakeup_id};
  sleepers held_sleepers_{self_, compat::held_wakeup_id};
  std::uint64_t last_sleeper_ = 0;
};

}  // namespace comm::detail
