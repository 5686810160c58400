// How an endpoint finds its route, and how it ends.
#include "actors/endpoint/endpoint_actor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {

// The route

void endpoint_actor::enter(phase next) {
  const auto is_handshake = [](phase now) { return now == phase::routing || now == phase::connecting ? 1 : 0; };
  turns().count_handshakes(is_handshake(next) - is_handshake(phase_));
  phase_ = next;
  if (return_hold_ != 0 && (next == phase::connected || next == phase::lost)) {
    cancel_timer(return_hold_);
    turns().note_held_frame();
  }
  show_route();
}

void endpoint_actor::handle(msg::finish_handshake /*order*/) {
  if (phase_ == phase::connected || is_lost() || return_hold_ != 0) return;
  // Once, and not for long: the peer may have stopped turning its own loop.
  return_hold_ = start_timer(std::chrono::seconds{1}, [hold = turns().hold_return()] {});
}

void endpoint_actor::handle(msg::peer_arrived news) {
  if (is_lost()) return tell(*news.link, msg::forget_peer{peer_});
  inbound_ = news.link;
  tell(*news.link, msg::bind_link{peer_, for_transports()});
}

void endpoint_actor::handle(msg::find_route /*order*/) {
  if (peers().is_member(peer_)) name_ = peers().name_of(peer_);
  start_routing(nullptr);
}

void endpoint_actor::start_routing(const transport_actor* inbound) {
  address_ptr address = peers().address_of(peer_);
  if (phase_ != phase::awaiting_address || !address) return;
  enter(phase::routing);
  if (finder_.start(std::move(address), inbound, for_transports())) open_route();
}

void endpoint_actor::handle(const msg::link_answer& answer) {
  if (!is_lost() && finder_.on_link_answer(answer.reach)) open_route();
}

void endpoint_actor::handle(msg::memory_answer answer) {
  if (is_lost() || !finder_.on_memory_answer(answer.reach)) return;
  if (const transport_handle* memory = finder_.route().memory) {
    registrar_ = std::move(answer.registrar);
    traits_.has_memory = finder_.route().fallback.empty();
    traits_.memory_driver = driver_tag(memory->traits.name);
    traits_.copies_by_cpu = memory->traits.copies_by_cpu;
    if (!answer.access.ok()) refuse_memory(answer.access);
  }
  open_route();
}

void endpoint_actor::handle(msg::link_fell_back news) {
  finder_.route().fallback = std::move(news.carrier);
  finder_.route().refusals.push_back(std::move(news.refusal));
  traits_.has_memory = false;
  show_route();
}

void endpoint_actor::open_route() {
  finder_.stop();
  const route_choice& route = finder_.route();
  if (route.link == nullptr) {
    const std::string why = route.refusals.empty() ? "no link is enabled" : joined(route.refusals, "; ");
    return lose(peers().describe_loss(peer_, {errc::unreachable, why + " (see COMM_TRANSPORTS)"}));
  }
  link_ = &*route.link->actor;
  traits_.passes_descriptors = route.link->passes_descriptors;
  // A peer that has told us its address has been heard from.
  enter(has_greeted_ ? phase::connected : phase::connecting);
  env().log.info("reaches " + name_ + " over " + route.link_name() +
                 (traits_.has_memory ? ", and its memory by " + route.memory->traits.name : "") +
                 (route.refusals.empty() ? "" : " (" + joined(route.refusals, "; ") + ")"));
  send({.kind = frame_kind::greeting}, own_address_->encode());
  // So that a peer outside the job can pass our actors on.
  if (env().in_job) addresses_.introduce(env().where.rank);
  for (const auto& frame : std::exchange(early_output_, {})) send(frame, {});
  if (said_goodbye_) link_ = nullptr;
  tags_.open(finder_.address()->tag_budget);
  mail_out_.open(finder_.address()->mail_budget);
  accesses_.open();
  for (auto& query : std::exchange(route_queries_, {})) handle(std::move(query));
  for (auto& each : std::exchange(early_input_, {})) {
    if (each.fd)
      handle(std::move(each));
    else
      handle(msg::frame_arrived{each.frame});
  }
  if (!early_close_.ok()) lose(early_close_);
  check_idle();
}

void endpoint_actor::show_route() {
  turns().view().reveal(peer_);
  peer_row& row = meter_.row();
  row.state = is_lost()                    ? peer_state::lost
              : phase_ == phase::connected ? peer_state::connected
                                           : peer_state::connecting;
  const route_choice& route = finder_.route();
  if (is_lost() || route.link == nullptr) return;
  row.link.assign(route.link_name());
  row.memory.assign(traits_.has_memory ? route.memory->traits.name : "");
}

void endpoint_actor::refuse_memory(const status& reason) {
  if (!std::exchange(traits_.has_memory, false)) return;
  memory_refusal_ = reason;
  finder_.route().refusals.push_back(finder_.route().memory->traits.name + ": " + reason.message());
  show_route();
}

void endpoint_actor::handle(msg::describe_route order) {
  if (phase_ == phase::routing) return route_queries_.push_back(std::move(order));
  *order.answer = describe();
  finish(*order.request);
}

route_info endpoint_actor::describe() const {
  const route_choice& route = finder_.route();
  return {route.link_name(), traits_.has_memory ? route.memory->traits.name : "", route.refusals};
}

// Closing in good order

void endpoint_actor::handle(const msg::take_survey& order) {
  order.reports->push_back({peer_, is_lost(), is_transferring(), mail_out_.unconfirmed(), mail_out_.awaited(),
                            mail_out_.waiting(), mail_out_.transmitted(), mail_in_.delivered()});
}

void endpoint_actor::close(request_state& request) {
  if (is_lost()) return finish(request, msg::submit_request::outcome_after(request, closing_));
  request.waits_in = wait_stage::closing;
  closers_.push_back(request);
  closing_ = {errc::closed, "the endpoint of " + name_ + " is closed"};
  peers().retire(peer_);
  waits_for_idle_ = true;
  if (request.kind == op::close) return on_idle();
  say_goodbye();
  abort(closing_);
}

void endpoint_actor::say_goodbye() {
  send({.kind = frame_kind::goodbye});
  said_goodbye_ = true;
  link_ = nullptr;
}

void endpoint_actor::handle(msg::depart /*order*/) {
  if (is_lost()) return;
  closing_ = {errc::closed, "the job has ended"};
  fail_sends(closing_);
  say_goodbye();
}

void endpoint_actor::on_idle() {
  if (is_lost()) return exit_if_drained();
  if (owes_finished_ && tags_.idle()) {
    owes_finished_ = false;
    send({.kind = frame_kind::finished});
  }
  waits_for_idle_ = owes_finished_ || !closers_.empty();
  if (closers_.empty() || said_goodbye_ || !tags_.idle() || !bulk_out_.idle() || !bulk_in_.idle() ||
      !accesses_.idle() || !mail_out_.idle())
    return;
  // The peer must have its own references to the handles that it was sent, since its loss drops our pins.
  has_sent_all_ = true;
  if (refs_.is_ready_to_close()) say_goodbye();
}

// The loss

void endpoint_actor::handle(const msg::link_closed& news) {
  // The frames that the peer had sent come first.
  if (phase_ != phase::routing) return lose(news.reason);
  if (early_close_.ok()) early_close_ = news.reason;
}

void endpoint_actor::abort(const status& reason) {
  if (!is_lost() && registrar_ && traits_.copies_by_cpu)
    tell(worker_, msg::writer_cut_off{traits_.memory_driver, registrar_});
  for (const auto& each : *transports_) tell(*each.actor, msg::abort_link{peer_, reason});
  lose(reason);
}

void endpoint_actor::fail_sends(const status& reason) {
  tags_.fail(reason);
  accesses_.fail(reason);
  mail_out_.fail(reason);
}

void endpoint_actor::lose(const status& cause) {
  if (is_lost()) return;
  const status reason{cause.code(), cause.message(), peers().rank_of(peer_)};
  // The answer to a goodbye is the end of the link, which a driver cannot tell from a death.
  if (said_goodbye_ && reason.code() == errc::peer_lost) return lose(status{closing_});
  closing_ = reason;
  link_ = nullptr;
  finder_.stop();
  enter(phase::lost);
  peers().mark_lost(peer_, reason);
  env().log.debug(reason.message());
  mail_in_.fail();
  fail_sends(reason);
  bulk_out_.fail(reason);
  bulk_in_.fail(reason);
  for (const auto& each : *transports_) tell(*each.actor, msg::detach_memory{peer_});
  const bool is_orderly =
      said_goodbye_ ? reason.code() != errc::timed_out : has_sent_all_ && reason.code() == errc::closed;
  fail_all(closers_, is_orderly ? status{} : reason);
  for (auto& query : std::exchange(route_queries_, {})) handle(std::move(query));
  notice_handles_.clear();
  refs_.fail(reason);
  tell(worker_, msg::peer_lost{peer_, reason, mail_out_.unconfirmed()});
  waits_for_idle_ = true;
  exit_if_drained();
}

void endpoint_actor::exit_if_drained() {
  if (has_exited() || is_transferring()) return;
  for (const auto& each : *transports_) tell(*each.actor, msg::forget_peer{peer_});
  // It may have been opened after this endpoint was made.
  if (inbound_ != nullptr) tell(*inbound_, msg::forget_peer{peer_});
  exit(closing_);
  tell(worker_, msg::endpoint_exited{peer_, describe()});
}

void endpoint_actor::handle(msg::driver_closed /*news*/) {
  // The worker has run out of patience.
  lose(exit_reason());
  while (!transfers_.empty()) transfers_.extract(transfers_.begin()).mapped()(closing_);
  bulk_in_.abandon();
  exit_if_drained();
}

}  // namespace comm::detail
