// What an endpoint does for requests, for mail and for its protocols.
#include "actors/endpoint/endpoint_actor.hpp"

#include <fcntl.h>

namespace comm::detail {

endpoint_actor::endpoint_actor(caf::actor_config& config, runtime_ptr shared, endpoint_setup setup)
    : loop_actor{config, std::move(shared)},
      peer_{setup.peer},
      worker_{std::move(setup.worker)},
      directory_{std::move(setup.directory)},
      name_{peers().name_of(peer_)},
      meter_{turns().view().meter_for(peer_)},
      finder_{setup.transports, peer_},
      transports_{std::move(setup.transports)},
      own_address_{std::move(setup.own_address)} {}

// Requests

void endpoint_actor::submit_rare(request_state& request) {
  show(request);
  if (request.kind == op::close || request.kind == op::abort) return close(request);
  if (!closing_.ok()) return finish(request, closing_);
  accesses_.submit(request);
}

void endpoint_actor::handle(msg::interrupt_request order) {
  request_state* request = dispatcher::find(order.which);
  if (request == nullptr) return;
  switch (request->waits_in) {
    case wait_stage::awaiting_credit: tags_.interrupt(*request, order.why); break;
    case wait_stage::offered: bulk_out_.interrupt(*request, order.why); break;
    case wait_stage::fetching: bulk_in_.interrupt(*request, order.why); break;
    case wait_stage::awaiting_window:
    case wait_stage::awaiting_flush:
    case wait_stage::accessing: accesses_.interrupt(*request, order.why); break;
    case wait_stage::closing:
      if (order.why == errc::timed_out) abort(interruption(*request, order.why, "closing the endpoint of " + name_));
      break;
    default:
      if (order.why == errc::timed_out && !is_lost())
        tell(*finder_.route().link->actor, msg::expire_send{peer_, order.which});
  }
  check_idle();
}

void endpoint_actor::handle(const msg::fetch_offer& order) {
  if (is_lost()) return finish(*order.request, closing_);
  checking([&] { bulk_in_.fetch(order.ref, *order.request); });
}

void endpoint_actor::handle(msg::announce_finished /*order*/) {
  if (!peers().is_member(peer_) || peer_ == env().where.rank) return;
  owes_finished_ = waits_for_idle_ = true;
  on_idle();
}

// Notices and mail

void endpoint_actor::handle(const msg::send_notice& order) {
  if (!order.handles.empty()) {
    byte_writer names;
    for (const auto& each : order.handles) {
      refs_.pin(each.get());
      names.put(directory_->name_of_block(each.get()));
    }
    send({.kind = frame_kind::handles}, names.view());
  }
  send(order.head, order.body);
}

void endpoint_actor::handle(const msg::send_link& order) {
  refs_.pin(order.local.get());
  send({.kind = order.kind, .id = order.remote->id(), .offset = order.local->id()});
}

void endpoint_actor::handle(const msg::send_down& order) {
  mail_in_.forget(order.id);
  mail_out_.send_down(order.id, order.reason);
}

void endpoint_actor::handle(msg::flush_mail order) {
  mail_out_.flush([token = std::move(order.token)] {});
}

// The protocols' calls

[[gnu::flatten]] void endpoint_actor::send(bytes_view head, bytes_view body) {
  if (link_ == nullptr) return send_rarely(head, body);
  tell(*link_, msg::send_frame{peer_, head, body});
}

[[gnu::noinline]] void endpoint_actor::send_rarely(bytes_view head, bytes_view body) {
  if (is_lost() || said_goodbye_) return;
  auto& frame = early_output_.emplace_back(head.begin(), head.end());
  frame.insert(frame.end(), body.begin(), body.end());
}

void endpoint_actor::send_eager(request_state& request) {
  tell(*link_, msg::send_eager{peer_, &request});
}

void endpoint_actor::send_stream(stream data) {
  if (link_ != nullptr) tell(*link_, msg::send_stream{peer_, std::move(data)});
}

void endpoint_actor::send_descriptor(const control_head& head, int fd) {
  if (link_ == nullptr) return;
  descriptor copy{::fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (copy) return tell(*link_, msg::send_descriptor{peer_, head, std::move(copy)});
  const status reason = peers().describe_loss(peer_, system_failure("pass a shared buffer"));
  // At once, because the frames that follow would name the buffer.
  tell(*link_, msg::abort_link{peer_, reason});
  tell(*this, msg::drop_peer{peer_, reason});
}

std::optional<remote_key> endpoint_actor::expose(std::span<std::byte> memory, access mode) {
  return registrar_ ? registrar_->expose(memory, mode) : std::nullopt;
}

void endpoint_actor::run_after(duration delay, std::function<void()> action) {
  start_timer(delay, [this, action = std::move(action)] {
    action();
    check_idle();
  });
}

std::uint64_t endpoint_actor::expect_transfer(transfer_done done) {
  while (transfers_.contains(transfer_id(peer_, ++last_transfer_))) continue;
  return transfers_.emplace_hint(transfers_.end(), transfer_id(peer_, last_transfer_), std::move(done))->first;
}

std::uint64_t endpoint_actor::get(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                                  transfer_done done) {
  const std::uint64_t id = expect_transfer(std::move(done));
  tell(memory_transport(), msg::start_transfer{.work = {id, peer_, key, offset, local}, .writes = false});
  return id;
}

std::uint64_t endpoint_actor::put(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                                  transfer_done done) {
  const std::uint64_t id = expect_transfer(std::move(done));
  tell(memory_transport(), msg::start_transfer{.work = {id, peer_, key, offset, local}, .writes = true});
  return id;
}

void endpoint_actor::handle(const msg::transfer_ended& news) {
  if (news.outcome.code() == errc::refused) refuse_memory(news.outcome);
  transfers_.extract(news.id).mapped()(news.outcome);
  check_idle();
}

}  // namespace comm::detail
