// How a session finds out whether the fabric leads to the peer, and later whether it still does.
//
// Each side sends a probe over the fabric, and says `probed` when the other's has come. Frames flow only once a side
// has both said and heard that, so none is under way if either says `fall_back` instead.
#include "transports/ofi/sessions.hpp"

namespace comm::detail::ofi {
namespace {

/// A peer that answers this often, over COMM_SILENCE_TIMEOUT, has also given its provider time. A stopped one does not
/// answer.
constexpr int most_pongs_without_progress = 20;
/// A program that meets its peers one after another must not wait that long for each.
constexpr int most_pongs_after_a_fallback = 4;
/// While frames flow, one ping in this many will do.
constexpr int pings_skipped_in_progress = 5;

status no_way() {
  return {errc::unreachable, "it answers over TCP, but the fabric does not lead to it (see COMM_OFI_DEVICE)"};
}

duration ping_interval(const settings& config) {
  return config.silence_timeout / most_pongs_without_progress;
}

}  // namespace

status sessions::check_provider(const std::string& theirs) const {
  if (theirs == provider_) return {};
  return {errc::unreachable, "it uses the libfabric provider " + theirs + ", and this side " + provider_};
}

void sessions::put_hello(byte_writer& out, const session& with) const {
  out.put_text(provider_);
  out.put(with.stream.given);
  out.put(parts_.guards);
  out.put_block(parts_.port.name());
}

void sessions::on_hello(session& with, byte_reader& in) {
  const std::string provider = in.get_text();
  const auto held = in.get<stream_credentials>();
  const auto guards = in.get<remote_place>();
  const bytes_view name = in.get_block();
  if (std::exchange(with.greeted, true) || name.size() > fabric_endpoint::longest_name) in.fail();
  if (!in.ok() || with.way != path::undecided) return;
  if (const status same = check_provider(provider); !same.ok()) return give_up_fabric(with, same);
  auto& stream = with.stream;
  stream.held = held;
  stream.to = parts_.port.owner().add_peer(name, parts_.port.name());
  if (!stream.to) return give_up_fabric(with, {errc::unreachable, "the provider refuses its fabric address"});
  schedule_ping(with, ping_interval(context_.config));
  if (!context_.config.encryption) {
    parts_.transfers.open(stream.peer, stream.to, guards);
    return parts_.frames.send_probe(stream);
  }
  with.client_hello = stream.cipher.emplace(stream.given.key, held.key).take_client_hello();
  with.queued_control.insert(control_kind::client_hello);
}

void sessions::on_tls_flight(session& with, control_kind which, byte_reader& in) {
  const bytes_view flight = in.get_block();
  auto& stream = with.stream;
  if (with.way == path::control || !with.loss.ok()) return;
  if (!stream.cipher || with.way != path::undecided || (which == control_kind::server_hello && stream.sent != 0))
    return in.fail();
  if (which == control_kind::client_hello) {
    with.server_hello = stream.cipher->on_client_hello(flight);
    with.queued_control.insert(control_kind::server_hello);
  } else {
    stream.cipher->on_server_hello(flight);
    parts_.frames.send_probe(stream);
  }
}

void sessions::advance_opening(session& with) {
  if (with.stream.has_probe && !std::exchange(with.said_probed, true)) with.queued_control.insert(control_kind::probed);
  if (!with.said_probed || !with.heard_probed) return;
  with.way = path::fabric;
  with.progress.first = 1;
  with.pongs_without_progress = 0;
  with.client_hello = bytes{};
  with.server_hello = bytes{};
  pings_.erase({with.next_ping, with.stream.peer});
  with.is_checking = false;
  if (parts_.transfers.progress_with(with.stream.peer)) check_soon(with);
  // Otherwise the end of the probe's send reports it.
  if (with.stream.tokens == 0 && std::exchange(with.stream.owed_drained, false) && reports(with))
    context_.events.on_drained(with.stream.peer);
}

void sessions::on_fall_back(session& with) {
  with.heard_fall_back = true;
  if (with.way == path::fabric) return mark_lost(with, {errc::peer_lost, "the fabric failed on its side"});
  if (with.way == path::undecided) give_up_fabric(with, no_way());
}

void sessions::give_up_fabric(session& with, const status& reason) {
  if (!with.loss.ok()) return;
  if (is_asked_for(context_.config) || with.way != path::undecided) return mark_lost(with, reason);
  const int peer = with.stream.peer;
  with.way = path::control;
  with.queued_control = {control_kind::fall_back};
  pings_.erase({with.next_ping, peer});
  parts_.frames.stop(with.stream);
  parts_.transfers.forget(peer, {errc::refused, reason.message()});
  if (!reports(with)) return;
  warn_of_fallback(reason);
  context_.events.on_fallback(peer, "tcp", reason);
}

void sessions::warn_of_fallback(const status& reason) const {
  if (has_fallen_back_.exchange(true)) return;
  context_.log.warning("tcp takes over for a peer that ofi cannot reach from " +
                       std::string{parts_.port.owner().info().domain_attr->name} +
                       ", and for any more: " + reason.message());
}

// Checking that the fabric makes progress

void sessions::schedule_ping(session& with, duration delay) {
  pings_.erase({with.next_ping, with.stream.peer});
  with.is_checking = true;
  with.next_ping = after(now(), delay);
  pings_.emplace(with.next_ping, with.stream.peer);
}

void sessions::check_soon(session& with) {
  schedule_ping(with, pings_skipped_in_progress * ping_interval(context_.config));
}

void sessions::send_due_pings() {
  for (const time_point time = now(); !pings_.empty() && pings_.begin()->first <= time; pings_.erase(pings_.begin()))
    mark_pending(pings_.begin()->second).queued_control.insert(control_kind::ping);
}

void sessions::on_pong(session& with, std::uint32_t received) {
  if (with.way == path::undecided) {
    // Each side waits for the other's probe, not for its own.
    if (with.stream.has_probe) return;
    const int patience = has_fallen_back_ ? most_pongs_after_a_fallback : most_pongs_without_progress;
    if (++with.pongs_without_progress >= patience) return give_up_fabric(with, check_descriptor_limit(no_way()));
    return schedule_ping(with, ping_interval(context_.config));
  }
  if (with.way == path::control) return;
  const auto pieces = parts_.transfers.progress_with(with.stream.peer);
  const auto before = std::exchange(with.progress, {received, pieces.value_or(with.progress.second)});
  const bool is_stuck =
      (received != with.stream.sent && received == before.first) || (pieces && *pieces == before.second);
  with.pongs_without_progress = is_stuck ? with.pongs_without_progress + 1 : 0;
  if (with.pongs_without_progress + pings_skipped_in_progress >= most_pongs_without_progress)
    return mark_lost(with,
                     check_descriptor_limit(
                         {errc::peer_lost, "it answers over TCP, but the fabric has stopped carrying data to it"}));
  if (is_stuck) return schedule_ping(with, ping_interval(context_.config));
  with.is_checking = false;
  if (received != with.stream.sent || pieces) check_soon(with);
}

}  // namespace comm::detail::ofi
