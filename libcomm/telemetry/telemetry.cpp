#include "libcomm/telemetry/telemetry.hpp"

#include "libcomm/protocol/peer_port.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {
namespace {

void send_time(peer_port& port, std::optional<std::uint64_t> time) {
  if (time) port.send({.kind = frame_kind::send_time, .offset = *time});
}

}  // namespace

void peer_meter::on_send_time(std::uint64_t time) const {
  if (trace_ != nullptr) trace_->catch_up(time);
}

void peer_meter::trace_sent_tag(peer_port& port, std::uint32_t context, std::uint64_t tag, std::size_t size) const {
  send_time(port, trace_->sent(peer_, {message_kind::tags, context, tag, size}));
}

std::uint64_t peer_meter::trace_arrived_tag() const {
  return trace_->arrived(peer_, message_kind::tags);
}

void peer_meter::trace_matched_tag(std::uint64_t number, std::uint32_t context, std::uint64_t tag,
                                   std::size_t size) const {
  trace_->received(peer_, number, {message_kind::tags, context, tag, size});
}

void peer_meter::trace_sent_mail(peer_port& port, std::uint64_t actor, std::size_t size) const {
  send_time(port, trace_->sent(peer_, {message_kind::mail, 0, actor, size}));
}

void peer_meter::trace_delivered_mail(std::uint64_t actor, std::size_t size) const {
  trace_->received(peer_, trace_->arrived(peer_, message_kind::mail), {message_kind::mail, 0, actor, size});
}

telemetry::telemetry() = default;
telemetry::~telemetry() = default;

void telemetry::use(std::unique_ptr<timeline> trace) {
  trace_ = std::move(trace);
  if (is_published()) return;
  own_slots_.resize(stats_layout::slot_count);
  use_slots(own_slots_);
}

void telemetry::trace_began(const wait_slot& slot) {
  trace_->began(slot);
}

void telemetry::trace_ended(const wait_slot& slot) {
  trace_->ended(slot);
}

shown_wait::shown_wait(telemetry& view, wait_kind kind, int peer, std::uint64_t actor)
    : view_{view}, slot_{view.begin_wait([&](wait_slot& slot) {
        slot = {.kind = kind, .peer = peer, .tag = actor};
      })} {}

}  // namespace comm::detail
