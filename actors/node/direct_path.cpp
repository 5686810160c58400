// What the node and the three actors do for a small message. Calls between their files would take more time than all
// of this work, so it stands together, and each way in is flattened into one function. The rest stays out of sight.
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"

namespace comm::detail {
namespace {

[[gnu::cold, gnu::noinline]] void fail(request_state& request, const status& reason) {
  finish(request, reason);
}

}  // namespace

// From the caller to the link

[[gnu::flatten]] request_state* node::submit(request_state& request) {
  enter();
  if (request.timeout != request_state::no_timeout || !request.result.outcome.ok()) {
    start_slowly(request);
  } else {
    route(request);
    if (turns().is_current()) turns().disturb();
  }
  return &request;
}

void node::route(request_state& request) {
  if (request.for_endpoint())
    tell<&endpoint_actor::submit>(endpoint(request.peer), request);
  else
    tell<&worker_actor::submit>(*worker_, request);
}

void worker_actor::submit(request_state& request) {
  if (request.kind > op::recv_claimed || !closed_.ok()) return submit_rare(request);
  auto* poster = static_cast<caf::abstract_actor*>(request.owner);
  if (poster != nullptr && poster->ctrl()->id() != last_poster_) watch_poster(*poster);
  matcher_.post(request);
}

void endpoint_actor::submit(request_state& request) {
  if (request.kind != op::send || !closing_.ok()) return submit_rare(request);
  if (tags_.admits_at_once(request))
    send_request(eager_head(request.context, request.result.tag), request);
  else
    tags_.send(request);
}

void endpoint_actor::send_request(const tag_head& head, request_state& request) {
  tell<&transport_actor::send_request>(*route_.link, peer_, head, request);
}

void transport_actor::send_request(int peer, const tag_head& head, request_state& request) {
  auto& to = lane_of(peer);
  if (!to.end.ok()) return fail(request, to.end);
  to.waiting.send(bytes_of(head), request.memory, &request);
}

[[gnu::flatten]] void endpoint_actor::send(bytes_view head, bytes_view body) {
  if (is_lost() || said_goodbye_) return;
  if (route_.link == nullptr) return keep_for_route(head, body);
  tell<&transport_actor::send>(*route_.link, peer_, head, body);
}

void transport_actor::send(int peer, bytes_view head, bytes_view body) {
  if (auto& to = lane_of(peer); to.end.ok()) to.waiting.send(head, body, nullptr);
}

// From the link to the receiver

[[gnu::flatten]] void transport_actor::on_frame(int peer, bytes_view frame) {
  tell<&endpoint_actor::on_frame>(*lane_of(peer).endpoint, this, frame);
}

void endpoint_actor::on_frame(transport_actor* via, bytes_view frame) {
  if (is_lost()) return;
  if (!heard_) hear_first(via);
  checking([&] { dispatch(via, frame); });
  if (!closers_.empty()) say_goodbye_if_idle();
}

void endpoint_actor::dispatch(transport_actor* via, bytes_view frame) {
  const auto kind = static_cast<frame_kind>(frame[0]);
  if (kind == frame_kind::mail) return mail_in_.on_mail(frame);
  if (kind != frame_kind::eager) return dispatch_rare(via, frame);
  byte_reader in{frame};
  const auto head = read_head<tag_head>(in);
  tell<&worker_actor::on_eager>(node_.worker(), peer_, head, in.rest());
}

void worker_actor::on_eager(int peer, const tag_head& head, bytes_view payload) {
  if (!matcher_.on_eager(peer, head, payload)) overdrawn(peer);
}

bool worker_actor::orphaned(const request_state& request) const {
  return compat::has_ended(*static_cast<const caf::abstract_actor*>(request.owner));
}

}  // namespace comm::detail
