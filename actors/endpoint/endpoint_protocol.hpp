// The messages between an endpoint and its worker. Those for an endpoint name its peer, so that others can send them
// to the worker, which passes them on.
#pragma once

#include <comm/info.hpp>

#include "actors/mail/mail_port.hpp"
#include "actors/runtime/loop_dispatcher.hpp"
#include "actors/transport/transport_protocol.hpp"

namespace comm::detail {

/// Who a notice is for. Notices are small control frames between the library's own parts; they need no credit.
enum class topic : std::uint32_t { job, services, collectives, membership, shards };

/// What the end of a job needs to know of one endpoint.
struct endpoint_report {
  int peer;
  bool is_lost;
  /// A transfer is under way.
  bool is_transferring;
  /// Mail that the peer is not known to have delivered.
  std::size_t unconfirmed;
  /// Mail in the backlog that a flush waits for.
  std::size_t awaited;
  /// All the mail in the backlog.
  std::size_t waiting;
  /// Messages that have left for the peer, and that have come from it, since the start.
  std::uint64_t mail_sent;
  std::uint64_t mail_delivered;
};

// To an endpoint

namespace msg {

struct submit_request {
  request_state* request;

  /// Closing what is closed already succeeds.
  static status outcome_after(const request_state& request, const status& loss) {
    return request.kind >= op::close && loss.code() == errc::closed ? status{} : loss;
  }
  void bounce(const status& reason) const { finish(*request, outcome_after(*request, reason)); }
};

/// Only for `offer`.
struct access_mapping {
  int peer;
  const access_draft& draft;
};

/// The peer's address may be known now, or it may have become a member.
struct find_route {
  int peer;
};

/// The peer waits for a notice from this rank, whose application may be about to stop turning the loop.
struct finish_handshake {
  int peer;
};

/// Fetches an offer that a receive has matched.
struct fetch_offer : with_request {
  int peer;
  bulk_ref ref;
};

/// The sender has given up an offer that the endpoint may be fetching.
struct offer_revoked {
  int peer;
  std::uint64_t id;
};

struct send_notice {
  int peer;
  control_head head;
  bytes_view body{};
  /// The actors that the body names.
  std::vector<caf::strong_actor_ptr> handles{};

  void own(message_storage& storage) { storage.copy(body); }
};

struct describe_route {
  int peer;
  std::shared_ptr<route_info> answer;
  request_state* request = nullptr;

  /// The answer stays empty.
  void bounce(const status& /*reason*/) const { finish(*request); }
};

// The worker passes the rest to all its endpoints.

/// Each adds its report. The last to let go of them completes the survey.
struct take_survey {
  std::shared_ptr<std::vector<endpoint_report>> reports;
};

/// Each lets go of `token` when its peer has delivered all the mail that has been accepted so far, or is lost.
struct flush_mail {
  std::shared_ptr<void> token;
};

/// This rank will send no more tagged messages.
struct announce_finished {};

/// Fails what is pending and says goodbye. The peer's answer is to close the link.
struct depart {};

/// Closes the link at once.
struct drop_all {
  status reason;
};

}  // namespace msg

using peer_orders =
    peer_mail::with<msg::find_route, msg::finish_handshake, msg::send_stream, msg::send_notice, msg::describe_route>;
using common_orders =
    protocol_of<msg::take_survey, msg::flush_mail, msg::announce_finished, msg::depart, msg::drop_all>;

// From an endpoint to its worker

namespace msg {

/// A `tag_head` and its payload. No span, which the compiler would copy as one just after it was written as two.
struct eager_arrived {
  static constexpr bool is_hot = true;

  int peer;
  std::size_t size;
  const std::byte* frame;

  void own(message_storage& storage) {
    bytes_view whole{frame, size};
    storage.copy(whole);
    frame = whole.data();
  }
};

struct offer_arrived {
  int peer;
  tag_head head;
  bulk_ref ref;
  /// The data itself, if it is shared.
  buffer shared;
};

/// A frame about the worker's matching or its regions.
struct control_arrived {
  int peer;
  control_head head;
  bytes_view body;

  void own(message_storage& storage) { storage.copy(body); }
};

/// A piece of a put.
struct chunk_arrived {
  int peer;
  chunk_head head;
  bytes_view data;

  void own(message_storage& storage) { storage.copy(data); }
};

struct notice_arrived {
  int peer;
  control_head head;
  bytes_view body{};
  /// Keeps the actors that the body names until it has been read.
  std::vector<caf::strong_actor_ptr> handles{};

  void own(message_storage& storage) { storage.copy(body); }
};

/// The endpoint is closing the link to a peer that may be writing a region. See `region_table::on_writer_cut_off`.
struct writer_cut_off {
  std::uint16_t driver;
  std::shared_ptr<memory_registrar> probe;
};

/// The endpoint is exiting, because its peer is gone. All other actors learn of a loss from this message alone.
struct peer_lost {
  int peer;
  status reason;
  /// Mail that may not have been delivered.
  std::size_t unconfirmed = 0;
};

/// It has exited: no transfer is left, and the peer cannot write a receive's memory any more.
struct endpoint_exited {
  int peer;
  route_info last_route;
};

}  // namespace msg

using endpoint_events = protocol_of<msg::eager_arrived, msg::offer_arrived, msg::control_arrived, msg::chunk_arrived,
                                    msg::notice_arrived, msg::writer_cut_off, msg::peer_lost, msg::endpoint_exited>;

}  // namespace comm::detail
