// What an endpoint does with the frames that arrive.
#include "actors/endpoint/endpoint_actor.hpp"

namespace comm::detail {
namespace {

/// Room in a reassembled frame for what is no tagged payload: heads, type names, a mail's inline body.
constexpr std::size_t frame_allowance = std::size_t{1} << 20;
/// Whatever a worker accepts it can thus pass on, however small the next one's budget.
constexpr std::size_t longest_control_body = frame_allowance;

}  // namespace

// A small message's way up. The transport enters it through this recipient, which makes it one function.

recipient<link_events> endpoint_actor::for_transports() {
  return recipient<link_events>{*this};
}

void endpoint_actor::handle(const msg::frame_arrived& arrival) {
  if (phase_ != phase::connected && !accepts_early(arrival.frame, nullptr)) return;
  checking([&] { dispatch(arrival.frame); });
  check_idle();
}

void endpoint_actor::dispatch(bytes_view frame) {
  const auto kind = static_cast<frame_kind>(frame[0]);
  if (kind == frame_kind::mail) return mail_in_.on_mail(frame);
  if (kind != frame_kind::eager) return dispatch_rare(frame);
  if (frame.size() < sizeof(tag_head)) malformed("a frame that is cut short");
  tell(worker_, msg::eager_arrived{peer_, frame.size(), frame.data()});
}

// All other frames

[[gnu::noinline]] bool endpoint_actor::accepts_early(bytes_view frame, descriptor* fd) {
  if (phase_ == phase::connecting) enter(phase::connected);
  if (phase_ == phase::routing)
    early_input_.push_back({{frame.begin(), frame.end()}, fd != nullptr ? std::move(*fd) : descriptor{}});
  if (phase_ == phase::awaiting_address)
    checking([&] {
      byte_reader in{frame};
      if (read_head<control_head>(in).kind != frame_kind::greeting) malformed("a frame before its greeting");
      on_greeting(in.rest());
    });
  return phase_ == phase::connected;
}

[[gnu::noinline]] void endpoint_actor::handle(msg::descriptor_arrived arrival) {
  if (phase_ != phase::connected && !accepts_early(arrival.frame, &arrival.fd)) return;
  checking([&] {
    byte_reader in{arrival.frame};
    const auto head = read_head<control_head>(in);
    if (head.kind != frame_kind::segment) malformed("a descriptor with a frame that takes none");
    bulk_in_.on_segment(head, std::move(arrival.fd));
  });
}

[[gnu::noinline]] void endpoint_actor::disown_peer(const error& problem) {
  // Any other code would say that the peer was never reached, which can fail the rank.
  const errc code = problem.code() == errc::exhausted ? errc::exhausted : errc::protocol_error;
  const status reason = peers().describe_loss(peer_, {code, problem.what()});
  env().log.error(reason.message());
  abort(reason);
}

[[gnu::noinline]] void endpoint_actor::dispatch_rare(bytes_view frame) {
  byte_reader in{frame};
  switch (static_cast<frame_kind>(frame[0])) {
    case frame_kind::offer: {
      const auto head = read_head<tag_head>(in);
      const auto ref = read_head<bulk_ref>(in);
      return tell(worker_, msg::offer_arrived{peer_, head, ref, bulk_in_.arrived(ref)});
    }
    case frame_kind::chunk:
    case frame_kind::read_chunk:
    case frame_kind::write_chunk: return on_chunk(in);
    case frame_kind::fragment:
      if (const auto whole = fragments_.add(frame, config().tag_budget + frame_allowance)) {
        if (static_cast<frame_kind>(whole->front()) == frame_kind::fragment) malformed("a fragment within a fragment");
        dispatch(*whole);
      }
      return;
    default: {
      const auto head = read_head<control_head>(in);
      return on_control(head, in);
    }
  }
}

void endpoint_actor::on_chunk(byte_reader& in) {
  const auto head = read_head<chunk_head>(in);
  if (memory_refusal_.code() == errc::refused)
    env().warn_once("large data from " + name_ + " is copied through " + finder_.route().link->traits.name +
                    ", because " + std::exchange(memory_refusal_, {}).message());
  if (head.kind == frame_kind::chunk) return bulk_in_.on_chunk(head, in.rest());
  if (head.kind == frame_kind::read_chunk) return accesses_.on_chunk(head, in.rest());
  tell(worker_, msg::chunk_arrived{peer_, head, in.rest()});
}

void endpoint_actor::on_greeting(bytes_view address) {
  auto theirs = worker_address::decode(address);
  if (theirs.id != peers().id_of(peer_)) malformed("the address of another worker");
  peers().learn(peer_, std::move(theirs));
  has_greeted_ = true;
  start_routing(inbound_);
}

void endpoint_actor::on_handles(byte_reader& names) {
  notice_handles_.clear();
  while (!names.rest().empty()) notice_handles_.push_back(directory_->handle_of(read_head<actor_name>(names)));
  refs_.note_decoded();
}

void endpoint_actor::on_control(const control_head& head, byte_reader& rest) {
  using enum frame_kind;
  if (rest.rest().size() > longest_control_body) malformed("a control frame of more than 1 MiB");
  if ((head.kind == recall || head.kind == revoked) && head.id == 0) malformed("a recall that names no offer");
  if (head.kind == accessed && head.code != errc::cancelled) return accesses_.on_accessed(head);
  switch (head.kind) {
    case greeting: return;
    case introduction: return addresses_.on_introduction(rest.rest());
    case goodbye: {
      const status reason{errc::closed, name_ + " has closed the connection"};
      for (const auto& each : *transports_) tell(*each.actor, msg::close_link{peer_, reason});
      return lose(reason);
    }
    case handles: return on_handles(rest);
    case notice:
      return tell(worker_, msg::notice_arrived{peer_, head, rest.rest(), std::exchange(notice_handles_, {})});
    case starved:
    case finished:
    case recall:
    case revoked:
    case read:
    case write:
    case update:
    case accessed:
    case quiesced: return tell(worker_, msg::control_arrived{peer_, head, rest.rest()});
    case send_time: return meter_.on_send_time(head.offset);
    case tag_credit: return tags_.on_credit(head);
    case want:
    case help:
    case taken: return bulk_out_.on_frame(head, rest);
    case helped: return bulk_in_.on_frame(head);
    case forget_segment: return bulk_in_.on_segment(head, {});
    case quiesce: return accesses_.on_quiesce(head);
    case region_key: return accesses_.on_key(head, rest);
    case mail_credit:
    case frame_kind::mail_state:
    case mail_marked: return mail_out_.on_control(head);
    case frame_kind::signature:
    case holds:
    case ref_sync:
    case ref_synced:
    case down:
    case frame_kind::link:
    case frame_kind::unlink:
    case delegated:
    case mail_probe:
    case mail_mark: return mail_in_.on_control(head, rest.rest());
    default: malformed("a frame of the unknown kind " + std::to_string(static_cast<int>(head.kind)));
  }
}

}  // namespace comm::detail
