#include <comm/detail/delivery.hpp>

#include "actors/caf/exit_guard.hpp"
#include "actors/caf/runs.hpp"

namespace comm::detail {
namespace {

/// Takes over the hold that `start_for` has taken.
class held_owner {
public:
  explicit held_owner(void* owner) noexcept
      : actor{*static_cast<caf::abstract_actor*>(owner)}, hold_{compat::control_of(actor), false} {}
  held_owner(const held_owner&) = delete;
  held_owner& operator=(const held_owner&) = delete;
  ~held_owner() { compat::give_back_handle(std::move(hold_)); }

  void deliver(caf::mailbox_element_ptr mail, const caf::actor_system* system) const {
    system != nullptr ? compat::deliver_on_loop(actor, std::move(mail), *system)
                      : compat::deliver(actor, std::move(mail));
  }

  caf::abstract_actor& actor;

private:
  caf::strong_actor_ptr hold_;
};

ticket start_for(operation_base& operation, caf::abstract_actor* owner, deliver_function deliver, reply_address reply) {
  if (owner == nullptr) throw error{errc::invalid_argument, "a completion cannot be posted to a null handle"};
  operation.check_unstarted();
  static_cast<void>(compat::take_handle(*owner).release());
  return operation.start(deliver, owner, reply);
}

/// False if the operation has failed, of which the actor has then been told.
bool begin_post(caf::abstract_actor& actor, reply_address guard, completion& end) {
  // This comes first, so that an actor without a behavior ends, and does not find the completion unexpected.
  if (guard.response != 0) release_exit_guard(actor, guard);
  if (end.outcome.ok()) return true;
  // As its own sender, an actor that has no handler for this gets CAF's error for that, and does not hang.
  auto sender = compat::is_blocking(actor) ? nullptr : caf::strong_actor_ptr{actor.ctrl()};
  compat::deliver(actor, compat::make_element(std::move(sender), caf::make_message_id(), failed{std::move(end)}));
  return false;
}

template <class Result>
[[gnu::flatten]] void deliver_completion(void* owner, reply_address guard, completion& end,
                                         const caf::actor_system* system) {
  const held_owner to{owner};
  if (begin_post(to.actor, guard, end))
    to.deliver(compat::make_element(nullptr, caf::make_message_id(), Result{std::move(end)}), system);
}

[[gnu::flatten]] void deliver_resumption(void* owner, reply_address reply, completion& end,
                                         const caf::actor_system* system) {
  const held_owner to{owner};
  to.deliver(
      compat::make_element(nullptr, caf::message_id{reply.response}, resumption{reply.continuation, std::move(end)}),
      system);
}

}  // namespace

template <class Result>
ticket post_completion(operation_base& operation, caf::abstract_actor* owner) {
  return start_for(operation, owner, deliver_completion<Result>, {});
}

template ticket post_completion<sent>(operation_base&, caf::abstract_actor*);
template ticket post_completion<received>(operation_base&, caf::abstract_actor*);
template ticket post_completion<probed>(operation_base&, caf::abstract_actor*);
template ticket post_completion<done>(operation_base&, caf::abstract_actor*);

ticket post_value(operation_base& operation, caf::abstract_actor* owner, deliver_function deliver) {
  return start_for(operation, owner, deliver, {});
}

void deliver_value(void* owner, reply_address reply, completion& end, caf::message value) {
  const held_owner to{owner};
  if (begin_post(to.actor, reply, end)) to.deliver(compat::element_with(std::move(value)), nullptr);
}

ticket start_for_resumption(operation_base& operation, caf::abstract_actor& owner, reply_address reply) {
  return start_for(operation, &owner, deliver_resumption, reply);
}

}  // namespace comm::detail
