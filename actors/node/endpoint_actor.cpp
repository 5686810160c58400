#include "actors/node/endpoint_actor.hpp"

#include <fcntl.h>

#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Room in a reassembled frame for what is no tagged payload: heads, type names, a mail's inline body.
constexpr std::size_t frame_allowance = std::size_t{1} << 20;
/// Whatever a worker accepts it can thus pass on, however small the next one's budget.
constexpr std::size_t longest_control_body = frame_allowance;

}  // namespace

endpoint_actor::endpoint_actor(caf::actor_config& config, loop_home home, detail::node* owner, int peer)
    : loop_actor{config, std::move(home)},
      node_{*owner},
      peer_{peer},
      name_{owner->peers().name_of(peer)},
      meter_{owner->turns().view().meter_for(peer)},
      served_{*this, owner->worker().regions()},
      mail_out_{*this, bulk_out_, meter_, *owner, peer},
      mail_in_{*this, bulk_in_, mail_out_, meter_, *owner, peer} {}

const settings& endpoint_actor::config() const noexcept {
  return node_.config();
}

// The route

void endpoint_actor::start(transport_actor* inbound) {
  const worker_address* address = node_.peers().address_of(peer_);
  if (!node_.is_open()) return lose(node_.closed_reason());
  if (address == nullptr || is_lost() || std::exchange(started_, true)) return;
  route_ = choose_route(node_.worker().transports(), *address, inbound);
  if (route_.link == nullptr) {
    const std::string why = route_.refusals.empty() ? "no link is enabled" : joined(route_.refusals, "; ");
    return lose(node_.peers().describe_loss(peer_, {errc::unreachable, why + " (see COMM_TRANSPORTS)"}));
  }
  if (!heard_) node_.count_connecting(1);
  tell<&worker_actor::add_source>(node_.worker(), static_cast<poller*>(route_.link), poll_rate::every_turn);
  tell<&transport_actor::connect>(*route_.link, peer_, address);
  traits_.passes_descriptors = route_.link->passes_descriptors();
  if (route_.memory != nullptr) {
    traits_.has_memory = true;
    traits_.key_index = key_index_of(*route_.memory);
    traits_.copies_by_cpu = route_.memory->traits().copies_by_cpu;
    if (const status probe = route_.memory->memory().attach(peer_, *address); !probe.ok()) refuse_memory(probe);
  }
  show_route();
  node_.log().info("reaches " + name_ + " over " + route_.link->traits().name +
                   (traits_.has_memory ? ", and its memory by " + route_.memory->traits().name : "") +
                   (route_.refusals.empty() ? "" : " (" + joined(route_.refusals, "; ") + ")"));
  send(bytes_of(control_head{.kind = frame_kind::greeting}), node_.address().encode());
  node_.introductions().introduce_self(peer_, std::bind_front(&endpoint_actor::send_control, this));
  for (const auto& frame : std::exchange(early_frames_, {})) send(frame, {});
  tags_.open(address->tag_budget);
  mail_out_.open(address->mail_budget);
}

void endpoint_actor::on_greeting(transport_actor* via, bytes_view address) {
  if (started_) return;
  auto theirs = worker_address::decode(address);
  if (theirs.id != node_.peers().id_of(peer_)) malformed("the address of another worker");
  node_.peers().learn(peer_, std::move(theirs));
  // By mail, because a driver cannot be attached from within its own poll. Later frames queue behind it.
  tell_by_mail<&endpoint_actor::start>(*this, via);
}

void endpoint_actor::show_route() {
  home().view().reveal(peer_);
  peer_row& row = meter_.row();
  row.state = is_lost() ? peer_state::lost : heard_ ? peer_state::connected : peer_state::connecting;
  if (is_lost() || route_.link == nullptr) return;
  row.link.assign(route_.link->traits().name);
  row.memory.assign(traits_.has_memory ? route_.memory->traits().name : "");
}

void endpoint_actor::refuse_memory(const status& reason) {
  if (!std::exchange(traits_.has_memory, false)) return;
  memory_refusal_ = reason;
  route_.refusals.push_back(route_.memory->traits().name + ": " + reason.message());
  show_route();
}

void endpoint_actor::describe(const std::function<void(const route_choice&)>& answer) {
  route_choice now = route_;
  if (!traits_.has_memory) now.memory = nullptr;
  answer(now);
}

// Requests

void endpoint_actor::submit_rare(request_state& request) {
  show(request);
  if (request.kind == op::close || request.kind == op::abort) return close(request);
  if (!closing_.ok()) return finish(request, closing_);
  accesses_.submit(request);
}

void endpoint_actor::interrupt(const ticket& which, errc why) {
  const auto closer = std::ranges::find_if(closers_, [&](auto* each) { return is_ticket_of(which, *each); });
  if (closer != closers_.end()) {
    if (why == errc::timed_out) abort(interruption(**closer, why, "closing the endpoint of " + name_));
    return;
  }
  const bool found = tags_.interrupt(which, why) || bulk_out_.interrupt(which, why) || bulk_in_.interrupt(which, why) ||
                     accesses_.interrupt(which, why);
  if (!found && why == errc::timed_out && route_.link != nullptr && !is_lost())
    tell<&transport_actor::expire>(*route_.link, peer_, which);
  say_goodbye_if_idle();
}

void endpoint_actor::fetch(const bulk_ref& ref, request_state& request) {
  if (is_lost()) return finish(request, lost_);
  checking([&] { bulk_in_.fetch(ref, request); });
}

void endpoint_actor::send_control(const control_head& head, bytes_view body) {
  send(bytes_of(head), body);
}

void endpoint_actor::send_link(frame_kind kind, caf::actor_id remote, const caf::strong_actor_ptr& local) {
  if (is_lost()) return;
  node_.actors().keep(*local->get());
  send_control({.kind = kind, .id = remote, .offset = local->id()}, {});
}

void endpoint_actor::on_actor_ended(caf::actor_id id, const caf::error& reason) {
  mail_in_.forget(id);
  mail_out_.send_down(id, reason);
}

// Frames

void endpoint_actor::disown_peer(const error& problem) {
  // Any other code would say that the peer was never reached, which can fail the rank.
  const errc code = problem.code() == errc::exhausted ? errc::exhausted : errc::protocol_error;
  const status reason = node_.peers().describe_loss(peer_, {code, problem.what()});
  node_.log().error(reason.message());
  abort(reason);
}

void endpoint_actor::hear_first(transport_actor* via) {
  heard_ = true;
  inbound_ = via;
  show_route();
  if (route_.link != nullptr) node_.count_connecting(-1);
}

void endpoint_actor::dispatch_rare(transport_actor* via, bytes_view frame) {
  byte_reader in{frame};
  switch (static_cast<frame_kind>(frame[0])) {
    case frame_kind::offer: {
      const auto head = read_head<tag_head>(in);
      const auto ref = read_head<bulk_ref>(in);
      return tell<&worker_actor::on_offer>(node_.worker(), peer_, head, ref, bulk_in_.arrived(ref));
    }
    case frame_kind::chunk:
    case frame_kind::read_chunk:
    case frame_kind::write_chunk: return on_chunk(in);
    case frame_kind::fragment:
      if (const auto whole = fragments_.add(frame, config().tag_budget + frame_allowance)) {
        if (static_cast<frame_kind>(whole->front()) == frame_kind::fragment) malformed("a fragment within a fragment");
        dispatch(via, *whole);
      }
      return;
    default: {
      const auto head = read_head<control_head>(in);
      return on_control(via, head, in);
    }
  }
}

void endpoint_actor::on_chunk(byte_reader& in) {
  const auto head = read_head<chunk_head>(in);
  if (memory_refusal_.code() == errc::refused)
    node_.warn_once("large data from " + name_ + " is copied through " + route_.link->traits().name + ", because " +
                    std::exchange(memory_refusal_, {}).message());
  if (head.kind == frame_kind::chunk) return bulk_in_.on_chunk(head, in.rest());
  if (head.kind == frame_kind::read_chunk) return accesses_.on_chunk(head, in.rest());
  served_.on_chunk(head, in.rest());
}

void endpoint_actor::on_control(transport_actor* via, const control_head& head, byte_reader& rest) {
  using enum frame_kind;
  if (rest.rest().size() > longest_control_body) malformed("a control frame of more than 1 MiB");
  if ((head.kind == recall || head.kind == revoked) && head.id == 0) malformed("a recall that names no offer");
  switch (head.kind) {
    case greeting: return on_greeting(via, rest.rest());
    case introduction: return node_.introductions().on_introduction(rest.rest());
    case goodbye: {
      const status reason{errc::closed, name_ + " has closed the connection"};
      tell<&transport_actor::close>(*via, peer_, reason);
      if (route_.link != nullptr) tell<&transport_actor::close>(*route_.link, peer_, reason);
      return lose(reason);
    }
    case notice:
    case starved:
    case recall:
    case revoked:
    case quiesced: return tell<&worker_actor::on_control>(node_.worker(), peer_, head, rest.rest());
    case tag_credit: return tags_.on_credit(head);
    case want:
    case help:
    case taken: return bulk_out_.on_frame(head, rest);
    case helped: return bulk_in_.on_frame(head);
    case forget_segment: return bulk_in_.on_segment(head, {});
    case read:
    case write: return served_.on_request(head, rest);
    case accessed: return head.code == errc::cancelled ? served_.on_given_up(head.id) : accesses_.on_accessed(head);
    case quiesce: return accesses_.on_quiesce(head);
    case mail_credit:
    case mail_marked: return mail_out_.on_control(head);
    case frame_kind::signature:
    case frame_kind::monitor:
    case down:
    case frame_kind::link:
    case unlink:
    case delegated:
    case mail_mark: return mail_in_.on_control(head, rest.rest());
    default: malformed("a frame of the unknown kind " + std::to_string(static_cast<int>(head.kind)));
  }
}

void endpoint_actor::on_descriptor(bytes_view frame, descriptor fd) {
  if (is_lost()) return;
  checking([&] {
    byte_reader in{frame};
    const auto head = read_head<control_head>(in);
    if (head.kind != frame_kind::segment) malformed("a descriptor with a frame that takes none");
    bulk_in_.on_segment(head, std::move(fd));
  });
}

// The protocols' calls

void endpoint_actor::keep_for_route(bytes_view head, bytes_view body) {
  auto& frame = early_frames_.emplace_back(head.begin(), head.end());
  frame.insert(frame.end(), body.begin(), body.end());
}

void endpoint_actor::send_stream(stream data) {
  if (route_.link != nullptr && !is_lost()) tell<&transport_actor::send_stream>(*route_.link, peer_, std::move(data));
}

void endpoint_actor::send_descriptor(const control_head& head, int fd) {
  descriptor copy{::fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (copy) return tell<&transport_actor::send_descriptor>(*route_.link, peer_, head, std::move(copy));
  const status reason = node_.peers().describe_loss(peer_, system_failure("pass a shared buffer"));
  tell<&transport_actor::abort>(*route_.link, peer_, reason);
  tell<&endpoint_actor::abort>(*this, reason);
}

std::optional<remote_key> endpoint_actor::expose(std::span<std::byte> memory, access mode) {
  return route_.memory != nullptr ? route_.memory->memory().expose(memory, mode) : std::nullopt;
}

std::uint64_t endpoint_actor::expect_transfer(transfer_done done) {
  const std::uint64_t id = ++last_transfer_ << transport_actor::transfer_peer_bits | static_cast<std::uint64_t>(peer_);
  transfers_.emplace(id, std::move(done));
  return id;
}

std::uint64_t endpoint_actor::get(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                                  transfer_done done) {
  const remote_memory::transfer work{expect_transfer(std::move(done)), peer_, key, offset, local};
  tell<&transport_actor::get>(*route_.memory, work);
  return work.id;
}

std::uint64_t endpoint_actor::put(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                                  transfer_done done) {
  const remote_memory::transfer work{expect_transfer(std::move(done)), peer_, key, offset, local};
  tell<&transport_actor::put>(*route_.memory, work);
  return work.id;
}

void endpoint_actor::on_transferred(std::uint64_t id, const status& outcome) {
  if (outcome.code() == errc::refused) refuse_memory(outcome);
  transfers_.extract(id).mapped()(outcome);
  if (!closers_.empty()) say_goodbye_if_idle();
}

// The end

void endpoint_actor::close(request_state& request) {
  if (is_lost()) return finish(request, lost_.code() == errc::closed ? status{} : lost_);
  closers_.push_back(&request);
  closing_ = {errc::closed, "the endpoint of " + name_ + " is closed"};
  node_.peers().retire(peer_);
  if (request.kind == op::close) return say_goodbye_if_idle();
  send_control({.kind = frame_kind::goodbye}, {});
  said_goodbye_ = true;
  abort(closing_);
}

void endpoint_actor::say_goodbye_if_idle() {
  if (closers_.empty() || !tags_.idle() || !bulk_out_.idle() || !bulk_in_.idle() || !accesses_.idle() ||
      !mail_out_.idle())
    return;
  send_control({.kind = frame_kind::goodbye}, {});
  said_goodbye_ = true;
}

void endpoint_actor::depart() {
  if (is_lost()) return;
  closing_ = {errc::closed, "the job has ended"};
  fail_sends(closing_);
  send_control({.kind = frame_kind::goodbye}, {});
  said_goodbye_ = true;
}

void endpoint_actor::abort(const status& reason) {
  if (node_.has_transports())
    for (auto* link : {route_.link, inbound_})
      if (link != nullptr) tell<&transport_actor::abort>(*link, peer_, reason);
  lose(reason);
}

void endpoint_actor::fail_sends(const status& reason) {
  tags_.fail(reason);
  accesses_.fail(reason);
  mail_out_.fail(reason);
}

void endpoint_actor::lose(const status& reason) {
  if (is_lost()) return;
  // The answer to a goodbye is the end of the link, which a driver cannot tell from a death.
  if (said_goodbye_ && reason.code() == errc::peer_lost) return lose(status{closing_});
  closing_ = lost_ = reason;
  show_route();
  if (!heard_ && route_.link != nullptr) node_.count_connecting(-1);
  node_.peers().retire(peer_);
  node_.log().debug(reason.message());
  mail_in_.fail();
  fail_sends(reason);
  bulk_out_.fail(reason);
  bulk_in_.fail(reason);
  if (route_.memory != nullptr) tell<&transport_actor::forget_peer>(*route_.memory, peer_);
  const bool in_good_order = said_goodbye_ && reason.code() != errc::timed_out;
  for (auto* closer : std::exchange(closers_, {})) finish(*closer, in_good_order ? status{} : reason);
  node_.introductions().forget(peer_);
  node_.actors().lose_peer(peer_, reason);
  tell<&worker_actor::on_peer_lost>(node_.worker(), peer_, reason);
}

}  // namespace comm::detail
