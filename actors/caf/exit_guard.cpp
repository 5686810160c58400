#include "actors/caf/exit_guard.hpp"

#include "actors/caf/continuation_table.hpp"
#include "actors/caf/private_member.hpp"

namespace comm::detail {
namespace compat {

/// Where `quit` has put the actor's behaviors, for CAF to destroy them after the running handler.
struct erased_behaviors {
  friend auto pointer_to(erased_behaviors tag);
};
template struct private_member<erased_behaviors, &caf::detail::behavior_stack::erased_elements_>;

}  // namespace compat

namespace {

/// The table of continuations is all that keeps it alive.
bool has_only_table(caf::scheduled_actor& self) {
  struct opener : caf::scheduled_actor {
    using scheduled_actor::multiplexed_responses_;
  };
  auto& handlers = self.*&opener::multiplexed_responses_;
  if (handlers.size() != 1) return false;
  std::remove_reference_t<decltype(handlers)> aside;
  handlers.container().swap(aside.container());
  const bool is_alive = self.alive();
  handlers.container().swap(aside.container());
  return !is_alive;
}

}  // namespace

reply_address guard_exit(caf::scheduled_actor& self, guard_term term, quit_handler on_quit) {
  return continuation_table::of(self)->guard(term, std::move(on_quit));
}

void release_exit_guard(caf::abstract_actor& self, reply_address guard) {
  resume(self, guard, {});
}

std::shared_ptr<void> postpone_exit(caf::scheduled_actor& self, continuation_table::entry_map continuations) {
  // `quit` may be in the midst of clearing the other response handlers, but it is done with the awaited ones.
  const caf::message_id response = self.new_request_id(caf::message_priority::normal).response_id();
  self.setf(is_postponed_flag);
  self.add_awaited_response_handler(
      response, caf::behavior{[&self, handlers = self.bhvr_stack().*pointer_to(compat::erased_behaviors{}),
                               kept = std::make_shared<continuation_table::entry_map>(std::move(continuations))](
                                  resumption&) { self.unsetf(is_postponed_flag); }});
  return {&self, [handle = caf::strong_actor_ptr{self.ctrl()}, response](caf::abstract_actor* actor) {
            resume(*actor, {response.integer_value()}, {});
          }};
}

caf::scheduled_actor* running_actor() {
  const bool is_actor = running_job != nullptr && running_job->subtype() == caf::resumable::scheduled_actor;
  return is_actor ? static_cast<caf::scheduled_actor*>(running_job) : nullptr;
}

bool end_guarded_turn(caf::scheduled_actor& actor, caf::resumable::resume_result result) {
  if (compat::has_ended(actor)) return false;
  // After an exception CAF takes the actor for done, and would never wake it again.
  if (actor.getf(is_postponed_flag)) return result == caf::resumable::done;
  if (has_only_table(actor) && !continuation_table::of(actor)->expects_responses()) actor.quit();
  return false;
}

}  // namespace comm::detail
