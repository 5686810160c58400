// What a worker does with the requests of an actor that has ended, and with a request that has been dropped.
#include "actors/worker/worker_actor.hpp"

namespace comm::detail {

void worker_actor::watch_poster(caf::abstract_actor& actor) {
  const caf::actor_id id = last_poster_ = actor.id();
  const auto [entry, is_new] = posters_.try_emplace(id);
  if (!is_new) return;
  entry->second.actor = actor.ctrl();
  entry->second.watch = {
      actor, [self = actor_ref{*this}, id](const caf::error&) { tell_by_mail(*self, msg::poster_ended{id}); }};
}

void worker_actor::handle(msg::poster_ended news) {
  const auto ended = posters_.extract(news.id);
  if (ended.empty()) return;
  last_poster_ = 0;
  const caf::abstract_actor* actor = ended.mapped().actor.get()->get();
  matcher_.on_claimant_ended(actor);
  end_requests_of(actor, nullptr);
}

void worker_actor::handle(const msg::recall_loans& order) {
  regions_.recall(order.actor, order.token);
  end_requests_of(order.actor, order.token);
}

void worker_actor::handle(const msg::abandon_request& order) {
  request_state& request = *order.request;
  if (request.ended.load(std::memory_order_relaxed)) return order.bounce({});
  request.detached = true;
  if (loan_copies copies; order.token)
    recall(request, order.token, copies);
  else if (request.only_waits())
    interrupt(request, errc::cancelled);
}

void worker_actor::end_requests_of(const caf::abstract_actor* actor, const recall_token& token) {
  loan_copies copies;
  for (const std::uint64_t serial : completions_.pending().owned_by(actor)) {
    request_state* request = completions_.pending().find(serial);
    if (request == nullptr) continue;
    if (request->waits_in == wait_stage::posted || request->waits_in == wait_stage::indexed)
      matcher_.fail(*request, {errc::cancelled, "its actor has ended"});
    else if (request->borrows)
      recall(*request, token, copies);
    else if (request->only_waits())
      interrupt(*request, errc::cancelled);
  }
}

// A request that keeps the token drops it when it ends.
void worker_actor::recall(request_state& request, const recall_token& token, loan_copies& copies) {
  if (request.kind == op::task && request.extra->work->give_memory_back()) return;
  request.more().recall = token;
  if (!request.only_reads()) return interrupt(request, memory_recalled);
  // A put that has begun lands whole.
  if (request.waits_in == wait_stage::accessing) return;
  if (const status copied = copies.replace_memory(request); !copied.ok()) {
    log().error("a send is given up, because its memory goes and cannot be copied: " + copied.message());
    // A cancel would wait for the peer's answer.
    return interrupt(request, errc::timed_out);
  }
  // Only an offer is known by its address, and may still be read there. The others use the request's memory.
  request.borrows = request.waits_in == wait_stage::offered;
  if (request.borrows) return interrupt(request, memory_recalled);
  request.extra->recall = nullptr;
}

}  // namespace comm::detail
