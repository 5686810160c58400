// Keeps operations and regions from outliving the memory that they borrow. It runs on the thread that starts them.
//
// A handler's local variable is copied or refused at once, and so is a task's unless that awaits the operation. Other
// memory is taken to belong to the calling actor, which is given an exit guard: when it quits, it keeps its state until
// the worker has let go of that.
#include <unistd.h>

#include "actors/caf/exit_guard.hpp"
#include "actors/caf/task_host.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {
namespace {

status local_variable() {
  return {errc::invalid_argument,
          "the memory is a local variable of a handler, which returns while it is still in use (keep it in the actor's "
          "state, or in a std::shared_ptr that a handler captures)"};
}

status variable_of_task() {
  return {errc::invalid_argument,
          "the memory is a local variable of a task, which may end while it is still in use (co_await the operation, "
          "or keep the memory in the actor's state)"};
}

status other_system() {
  return {errc::invalid_argument,
          "the task's actor is not of this job's actor system, so its end could free the memory while that is in use "
          "(see comm::job_options::system)"};
}

/// The running task, or one that awaits it, for whose frame `holds` is true.
template <class Condition>
task_frame* find_task(Condition holds) {
  task_frame* each = running_task;
  while (each != nullptr && !holds(stack_range::of(each->memory()))) each = each->caller();
  return each;
}

bool is_awaited(const request_state& request) noexcept {
  return request.reply.response == compat::wakeup_id || request.reply.response == compat::held_wakeup_id;
}

void copy_or_refuse(request_state& request, status reason) {
  if (request.only_reads()) reason = loan_copies{}.replace_memory(request);
  request.borrows = false;
  if (reason.ok() || (request.kind == op::task && request.extra->work->refuse(reason))) return;
  request.result.outcome = std::move(reason);
}

quit_handler recall_from(worker_actor& worker, const caf::abstract_actor& lender) {
  return [weak = caf::weak_actor_ptr{worker.ctrl()}, actor = &lender](const exit_postponer& postpone) {
    const auto alive = weak.lock();
    if (!alive) return;
    auto& same = *static_cast<worker_actor*>(alive->get());
    if (same.is_on_loop()) return tell(same, msg::recall_loans{actor, postpone()});
    auto token = std::make_shared<std::promise<void>>();
    const std::future<void> dropped = token->get_future();
    tell(same, msg::recall_loans{actor, std::move(token)});
    dropped.wait();
  };
}

/// Keeps CAF from ending the actor as unreachable, which no guard sees in time. Then it releases `guard`, if that is
/// one.
std::shared_ptr<const void> hold_lender(caf::abstract_actor& lender, reply_address guard) {
  return {&lender, [handle = caf::strong_actor_ptr{lender.ctrl()}, guard](caf::abstract_actor* actor) {
            if (guard.response != 0) release_exit_guard(*actor, guard);
          }};
}

/// In an actor's handler. What lies on the stack beyond the loop belongs to the caller of `comm::run`.
bool outlives_actors(const loan& memory, const loop& turns) {
  return is_static(memory) || (turns.is_current() && stack_range::above(turns.turn_frame()).has(memory));
}

/// For an event-based actor that runs on a thread of CAF's or of the pool, whose stack holds nothing but its handler.
[[gnu::always_inline]] inline stack_range whole_stack() {
  thread_local const bool is_main_thread = ::gettid() == ::getpid();
  return is_main_thread ? stack_range{} : stack_range::above(__builtin_frame_address(0));
}

}  // namespace

void worker_frontend::secure_loan_slowly(request_state& request) {
  if (!request.result.outcome.ok()) return;
  const bool on_loop = turns().is_current() && turns().is_turning();
  if (on_loop && stack_range::up_to(turns().turn_frame()).has_loan_of(request))
    return copy_or_refuse(request, local_variable());
  if (find_task([&](const stack_range& frame) { return frame.has_loan_of(request); }) != nullptr)
    return copy_or_refuse(request, variable_of_task());
  if (request.owner == nullptr) return secure_callers_loan(request);

  auto& owner = *static_cast<caf::abstract_actor*>(request.owner);
  if (compat::has_quit(owner)) return copy_or_refuse(request, {errc::cancelled, "its actor has ended"});
  const bool has_turn = running_actor() == &owner;
  const bool is_then = request.reply.continuation != 0;
  const bool is_caller =
      !compat::is_blocking(owner) && (has_turn || is_then || compat::actor_on_this_thread() == owner.id());
  if (is_caller && !turns().is_current() && whole_stack().has_loan_of(request))
    return copy_or_refuse(request, local_variable());
  // Only an event-based actor can be guarded, by itself, and only by a worker whose loop turns without it.
  if (!is_caller || &owner.home_system() != &env().system())
    return request.only_reads() || is_awaited(request) ? copy_or_refuse(request, other_system()) : void();

  auto& self = static_cast<caf::scheduled_actor&>(owner);
  const guard_term term = on_loop && has_turn && (self.has_behavior() || is_awaited(request)) ? guard_term::life
                          : is_then ? guard_term::continuations
                                    : guard_term::until_released;
  const reply_address release = guard_exit(self, term, recall_from(*worker_.actor, self));
  if (term == guard_term::until_released) request.reply = release;
}

void worker_frontend::secure_callers_loan(request_state& request) {
  caf::scheduled_actor* const self = running_actor();
  if (self == nullptr || !compat::is_users(*self) || &self->home_system() != &env().system()) return;
  if (!turns().is_current()) return request.only_reads() ? copy_or_refuse(request, {}) : void();
  const auto lasts = [this](const loan& each) { return each.data == nullptr || outlives_actors(each, turns()); };
  const bool is_collective = request.kind == op::task && request.memory.empty();
  if (is_collective ? std::ranges::all_of(request.extra->work->loans(*request.members), lasts)
                    : lasts({request.memory.data(), request.container}))
    return;
  if (compat::has_quit(*self)) return copy_or_refuse(request, {errc::cancelled, "its actor has ended"});
  guard_exit(*self, guard_term::life, recall_from(*worker_.actor, *self));
  request.owner = static_cast<caf::abstract_actor*>(self);
  request.more().lender = hold_lender(*self, {});
  pending_.add(request);
}

std::shared_ptr<const void> worker_frontend::secure_region(const loan& memory) {
  const bool on_loop = turns().is_current() && turns().is_turning();
  // A task knows its actor on any thread.
  caf::scheduled_actor* const self = running_task != nullptr ? &running_task->context().host->self() : running_actor();
  const bool is_lender = self != nullptr && &self->home_system() == &env().system();
  if (on_loop ? stack_range::up_to(turns().turn_frame()).has(memory) : is_lender && whole_stack().has(memory))
    local_variable().check();
  if (!is_lender && find_task([&](const stack_range& frame) { return frame.has(memory); }) != nullptr)
    other_system().check();
  if (!is_lender || outlives_actors(memory, turns())) return {};
  if (compat::has_quit(*self)) throw error{errc::cancelled, "an actor that has quit cannot expose its memory"};
  const guard_term term = on_loop ? guard_term::life : guard_term::until_released;
  return hold_lender(*self, guard_exit(*self, term, recall_from(*worker_.actor, *self)));
}

void worker_frontend::withdraw_with_task(const loan& memory, const region& exposed, std::weak_ptr<const void> lender) {
  task_frame* const task = find_task([&](const stack_range& frame) { return frame.has(memory); });
  if (task == nullptr) return;
  task->at_end(std::move(lender), [this, exposed, task] {
    request_state* const request = make_request(all_peers_, op::withdraw, any_source);
    request->more().remote = exposed;
    // A put that has begun may still land.
    request->extra->recall = hold_memory(*task);
    operation<done>{request}.start();
  });
}

}  // namespace comm::detail
