#include <comm/detail/delivery.hpp>

#include "actors/caf/exit_guard.hpp"
#include "actors/caf/runs.hpp"

namespace comm::detail {
namespace {

template <class Result>
Result message_for(completion& end) {
  if constexpr (std::is_same_v<Result, probed>)
    return {end.peer, end.tag, end.size, end.message, end.id};
  else if constexpr (std::is_same_v<Result, done>)
    return {std::move(end.data), end.id};
  else
    return {end.peer, end.tag, end.size, std::move(end.data), end.id};
}

template <class Result>
void deliver_to(caf::abstract_actor& actor, reply_address reply, completion& end, const caf::actor_system* system) {
  // This comes first, so that an actor without a behavior ends, and does not find the completion unexpected.
  if (reply.response != 0 && reply.continuation == 0) release_exit_guard(actor, reply);
  if (end.outcome.ok()) {
    if (reply.continuation != 0) return resume(actor, reply, message_for<Result>(end));
    auto mail = compat::make_element(nullptr, caf::make_message_id(), message_for<Result>(end));
    return system != nullptr ? compat::deliver_on_loop(actor, std::move(mail), *system)
                             : compat::deliver(actor, std::move(mail));
  }
  failed failure{to_error(end.outcome), end.outcome, end.peer, end.tag, std::move(end.data), end.id};
  if (reply.continuation != 0) return resume(actor, reply, std::move(failure));
  // As its own sender, an actor that has no handler for this gets CAF's error for that, and does not hang.
  auto sender = compat::is_blocking(actor) ? nullptr : caf::strong_actor_ptr{actor.ctrl()};
  compat::deliver(actor, compat::make_element(std::move(sender), caf::make_message_id(), std::move(failure)));
}

template <class Result>
[[gnu::flatten]] void deliver_completion(void* owner, reply_address reply, completion& end,
                                         const caf::actor_system* system) {
  auto& actor = *static_cast<caf::abstract_actor*>(owner);
  caf::strong_actor_ptr hold{compat::control_of(actor), false};
  deliver_to<Result>(actor, reply, end, system);
  compat::give_back_handle(std::move(hold));
}

}  // namespace

template <class Result>
ticket start_for_actor(operation_base& operation, caf::abstract_actor* owner, reply_address reply) {
  if (owner == nullptr) throw error{errc::invalid_argument, "a completion cannot be posted to a null handle"};
  static_cast<void>(compat::take_handle(*owner).release());
  return operation.start(deliver_completion<Result>, owner, reply);
}

template ticket start_for_actor<sent>(operation_base&, caf::abstract_actor*, reply_address);
template ticket start_for_actor<received>(operation_base&, caf::abstract_actor*, reply_address);
template ticket start_for_actor<probed>(operation_base&, caf::abstract_actor*, reply_address);
template ticket start_for_actor<done>(operation_base&, caf::abstract_actor*, reply_address);

}  // namespace comm::detail
