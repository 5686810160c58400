// What a worker does for requests, and for the frames that concern its matching and its regions.
#include "actors/worker/worker_actor.hpp"

namespace comm::detail {
namespace {

/// The time for a message that a rank has sent to itself to arrive.
constexpr duration wildcard_grace = std::chrono::milliseconds{250};

}  // namespace

worker_actor::worker_actor(caf::actor_config& config, runtime_ptr shared, loop_dispatcher* completions,
                           std::shared_ptr<actor_directory> directory)
    : loop_actor{config, std::move(shared)},
      completions_{*completions},
      directory_{std::move(directory)},
      matcher_{*this, env().config},
      regions_{*this, env().self.id},
      transports_{std::make_shared<std::vector<transport_handle>>()},
      address_{std::make_shared<worker_address>(
          worker_address{env().self.id, env().self.host, env().config.tag_budget, env().config.mail_budget})} {}

// Requests

bool worker_actor::admit(request_state& request) {
  if (request.result.outcome.ok() && !closed_.ok())
    request.result.outcome = msg::submit_request::outcome_after(request, closed_);
  if (!request.result.outcome.ok() || !closed_.ok()) {
    finish(request);
    return false;
  }
  completions_.pending().add(request);
  request.timer = turns().run_at(after(turns().now(), request.timeout), [this, name = request.make_ticket()] {
    tell(*this, msg::interrupt_request{name, errc::timed_out});
  });
  return true;
}

void worker_actor::submit_rare(request_state& request) {
  if (request.kind == op::task && request.extra->work->try_at_once(request)) return finish(request);
  show(request);
  if (request.kind == op::withdraw) return regions_.withdraw(request);
  // So that closing finds it.
  completions_.pending().add(request);
  as_tail_call([&] { request.extra->work->start(request); });
}

void worker_actor::interrupt(request_state& request, errc why) {
  if (request.kind == op::task) return request.extra->work->interrupt(why);
  if (request.kind == op::withdraw) return why == errc::timed_out ? regions_.expire(request) : void();
  if (request.waits_in == wait_stage::posted || request.waits_in == wait_stage::indexed)
    return matcher_.interrupt(request, why);
  completions_.pending().add(request);
  if (const child* holder = endpoints_.find(request.peer))
    tell(*holder->actor, msg::interrupt_request{request.make_ticket(), why});
}

void worker_actor::handle(msg::interrupt_request order) {
  if (request_state* request = dispatcher::find(order.which)) interrupt(*request, order.why);
}

void worker_actor::handle(msg::cancel_request order) {
  if (!order.request->ended.load(std::memory_order_relaxed)) interrupt(*order.request, errc::cancelled);
  order.bounce({});
}

void worker_actor::handle(msg::check_wildcard order) {
  start_timer(wildcard_grace, [this, order] {
    request_state* request = dispatcher::find(order.which);
    if (request == nullptr || (request->waits_in != wait_stage::posted && request->waits_in != wait_stage::indexed))
      return;
    const int unfinished = matcher_.first_unfinished(*request->members);
    // A rank tells only the peers that it is connected to.
    if (unfinished >= 0) return static_cast<void>(watch(unfinished));
    if (completions_.has_callers()) return handle(order);
    matcher_.fail_unsent(*request);
  });
}

// Exposed memory

region worker_actor::expose(bytes_view memory, permission mode, std::shared_ptr<const void> lender) {
  return regions_.expose(++last_region_, memory, mode, std::move(lender));
}

void worker_actor::list_accessors(std::function<void(const std::vector<int>&)> use) {
  // A peer dials before it writes, so after a look at the descriptors every writer has an endpoint.
  turns().need_descriptors(1);
  start_timer({}, [this, use = std::move(use)] {
    start_timer({}, [this, use] {
      turns().need_descriptors(-1);
      std::vector<int> connected;
      for (const auto& [peer, each] : endpoints_)
        if (!each.is_down) connected.push_back(peer);
      use(connected);
    });
  });
}

// From the endpoints

recipient<endpoint_events> worker_actor::for_endpoints() {
  return recipient<endpoint_events>{*this};
}

mail_port worker_actor::as_mail_port() {
  return mail_port{*this};
}

void worker_actor::handle(const msg::eager_arrived& arrival) {
  byte_reader in{{arrival.frame, arrival.size}};
  const auto head = in.get<tag_head>();
  if (!matcher_.on_eager(arrival.peer, head, in.rest())) overdrawn(arrival.peer);
}

void worker_actor::handle(msg::offer_arrived arrival) {
  if (!matcher_.on_offer(arrival.peer, arrival.head, arrival.ref, std::move(arrival.shared))) overdrawn(arrival.peer);
}

[[gnu::noinline]] void worker_actor::overdrawn(int peer) {
  route(peer, msg::drop_peer{peer, peers().describe_loss(peer, {errc::protocol_error, "it sent beyond its credit"})});
}

template <class Action>
void worker_actor::checking(int peer, Action action) {
  try {
    action();
  } catch (const error& problem) {
    const status reason = peers().describe_loss(peer, problem.status());
    log().error(reason.message());
    route(peer, msg::drop_peer{peer, reason});
  }
}

[[gnu::noinline]] void worker_actor::handle(const msg::control_arrived& arrival) {
  const auto& [peer, head, body] = arrival;
  if (head.kind == frame_kind::starved) {
    matcher_.on_starved(peer, head.small % tag_pools);
  } else if (head.kind == frame_kind::recall || head.kind == frame_kind::revoked) {
    matcher_.on_recall(peer, head.id, head.kind == frame_kind::revoked);
  } else if (head.kind != frame_kind::finished) {
    checking(peer, [&] { regions_.on_control(arrival.peer, arrival.head, arrival.body); });
  } else if (peers().is_member(peer)) {
    ++finished_ranks_;
    matcher_.on_peer_finished(peer);
  }
}

void worker_actor::handle(const msg::chunk_arrived& arrival) {
  checking(arrival.peer, [&] { regions_.on_chunk(arrival.peer, arrival.head, arrival.data); });
}

void worker_actor::handle(msg::notice_arrived arrival) {
  if (const auto found = subscribers_.find(topic{arrival.head.small}); found != subscribers_.end())
    tell(found->second, std::move(arrival));
}

// The matcher's calls

void worker_actor::fetch(int peer, const bulk_ref& ref, request_state& request) {
  route(peer, msg::fetch_offer{{&request}, peer, ref});
}

void worker_actor::send(int peer, const control_head& head, bytes_view body) {
  route(peer, msg::send_control{peer, head, body});
}

status worker_actor::watch(int peer) {
  // An endpoint's last messages may still be on their way here, ahead of the news of its loss.
  const child* known = endpoints_.find(peer);
  if (known == nullptr) return add_endpoint(peer);
  return known->is_down ? peers().loss_of(peer) : status{};
}

}  // namespace comm::detail
