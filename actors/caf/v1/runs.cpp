// CAF 1 keeps an actor's mailbox to itself, so each element holds one message, and nothing is collected.
#include "actors/caf/runs.hpp"

namespace comm::detail::compat {

std::size_t count_of(const caf::mailbox_element& /*mail*/) noexcept {
  return 1;
}

caf::mailbox_element_ptr take_first(caf::mailbox_element_ptr& mail) {
  return std::move(mail);
}

bool takes_runs(const caf::abstract_actor& /*actor*/, const caf::actor_system& /*system*/) noexcept {
  return false;
}

void deliver_on_loop(caf::abstract_actor& actor, caf::mailbox_element_ptr mail, const caf::actor_system& /*system*/) {
  deliver(actor, std::move(mail));
}

void burst_table_deleter::operator()(burst_table* /*table*/) const noexcept {}

burst_table_ptr make_burst_table() {
  return nullptr;
}

burst_scope::burst_scope(burst_table* /*table*/, caf::scheduled_actor& /*actor*/) {}
burst_scope::~burst_scope() = default;

void flush_burst_to(const caf::abstract_actor& /*receiver*/) {}
void flush_bursts() {}

caf::strong_actor_ptr take_handle(caf::abstract_actor& actor) noexcept {
  return caf::strong_actor_ptr{actor.ctrl()};
}

void give_back_handle(caf::strong_actor_ptr /*handle*/) noexcept {}

}  // namespace comm::detail::compat
