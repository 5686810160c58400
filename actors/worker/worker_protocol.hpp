// The messages for a worker, beside those from below and those that it passes on to its endpoints.
#pragma once

#include <future>

#include "actors/endpoint/endpoint_protocol.hpp"
#include "actors/transport/transport_actor.hpp"

namespace comm::detail {

/// What the worker tells the actors of a rank.
using peer_events = protocol_of<msg::notice_arrived, msg::peer_lost>;

namespace msg {

// From the application's calls. `submit_request` and `interrupt_request` are among them.

/// From the holder of a `request`. The message is a holder too.
struct cancel_request {
  request_state* request;

  void bounce(const status& /*reason*/) const {
    if (request->let_go()) delete request;
  }
};

/// The holder of a `request` no longer wants the completion.
struct abandon_request {
  request_state* request;
  /// Set if it wants its memory back.
  recall_token token{};

  void bounce(const status& /*reason*/) const {
    if (request->ended.load(std::memory_order_acquire) && request->let_go()) delete request;
  }
};

/// The one thread that uses the worker waits for a receive from any source, and ranks have finished.
struct check_wildcard {
  ticket which;
};

struct expose_memory {
  bytes_view memory;
  permission mode;
  /// See `region_table::expose`.
  std::shared_ptr<const void> lender;
  std::promise<region> answer;

  void bounce(const status& reason) {
    answer.set_exception(std::make_exception_ptr(error{reason.code(), reason.message()}));
  }
};

/// An actor that has posted requests has ended.
struct poster_ended {
  caf::actor_id id;
};

/// An actor that has lent memory has quit. It keeps its state until the token is dropped.
struct recall_loans {
  const caf::abstract_actor* actor;
  recall_token token;
};

// From the actors of a rank

/// The subscriber gets the notices of that topic, and the loss of every peer, also of the ranks that are gone already.
struct subscribe {
  topic subject;
  recipient<peer_events> subscriber;
};

struct add_transport {
  opened_transport opened;
  /// It is part of the worker's address.
  bool is_initial = false;
};

/// A `dup` or `split` starts, or has ended. See `context_table`.
struct begin_team {
  std::uint64_t call;
};
struct end_team {
  std::uint64_t call;
  std::uint32_t context;
};

/// This rank has dropped its last handle of the team.
struct close_team {
  std::uint32_t context;
};

/// Drops the context's unmatched messages. Their senders see success.
struct discard_messages {
  std::uint32_t context;
};

/// The rank's root has ended, and no peer can spawn an actor here. Once nothing is left that could start an operation,
/// the worker tells the other ranks, so that they stop waiting for it.
struct finish_when_idle {};

// From its owner

/// Fails all that is pending and all that comes later. The worker exits after its endpoints and transports.
struct close_worker {
  status reason;
};

/// The endpoints have had their time to wait for peers that are stuck in a write.
struct force_close {
  status reason;
};

}  // namespace msg

using worker_orders =
    protocol_of<msg::submit_request, msg::interrupt_request, msg::cancel_request, msg::abandon_request,
                msg::check_wildcard, msg::expose_memory, msg::poster_ended, msg::recall_loans, msg::subscribe,
                msg::add_transport, msg::begin_team, msg::end_team, msg::close_team, msg::discard_messages,
                msg::finish_when_idle, msg::close_worker, msg::force_close>;

}  // namespace comm::detail
