// The messages between a transport and the endpoints and worker above it.
#pragma once

#include "actors/runtime/loop_actor.hpp"
#include "actors/transport/peer_table.hpp"
#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

class transport_actor;

// From a transport to an endpoint

namespace msg {

/// The answer to `open_link`: why the driver cannot lead to the peer, or ok.
struct link_answer {
  status reach;
};

/// The answer to `attach_memory`. Unless `reach` is a failure, the peer may reach our memory through `registrar`,
/// and `access` says whether we may reach the peer's.
struct memory_answer {
  status reach;
  status access;
  std::unique_ptr<memory_registrar> registrar;
};

struct frame_arrived {
  static constexpr bool is_hot = true;

  bytes_view frame;

  void own(message_storage& storage) { storage.copy(frame); }
};

struct descriptor_arrived {
  bytes frame;
  descriptor fd;
};

/// Comes behind all the frames that the peer had sent.
struct link_closed {
  status reason;
};

/// See `driver_events::on_fallback`. The refusal names the driver and the reason.
struct link_fell_back {
  std::string carrier;
  std::string refusal;
};

struct transfer_ended {
  std::uint64_t id;
  status outcome;
};

/// The driver is gone, and will report no transfer.
struct driver_closed {};

}  // namespace msg

using link_events = protocol_of<msg::link_answer, msg::memory_answer, msg::frame_arrived, msg::descriptor_arrived,
                                msg::link_closed, msg::link_fell_back, msg::transfer_ended, msg::driver_closed>;

// From a transport to its worker

namespace msg {

/// A peer has connected, and its frames wait for a `bind_link`.
struct peer_arrived {
  int peer;
  transport_actor* link;
};

}  // namespace msg

using transport_events = protocol_of<msg::peer_arrived>;

// To a transport

namespace msg {

/// Connects if the driver can reach the address, or if the peer has connected already.
struct open_link {
  int peer;
  address_ptr address;
  recipient<link_events> endpoint;
  bool is_inbound = false;
};

struct bind_link {
  int peer;
  recipient<link_events> endpoint;
};

struct send_frame {
  int peer;
  bytes_view head;
  bytes_view body;

  void own(message_storage& storage) {
    storage.copy(head);
    storage.copy(body);
  }
};

/// Sends the request's memory as an eager message, and finishes the request once that has left.
struct send_eager {
  int peer;
  request_state* request;

  void bounce(const status& reason) const { finish(*request, reason); }
};

/// Only for `offer`, to the worker, an endpoint and its transport: a tagged message that has no request.
struct send_now {
  int peer;
  std::uint32_t context;
  std::uint64_t tag;
  bytes_view data;
};

/// An endpoint takes this too, from the worker.
struct send_stream {
  int peer;
  stream data;
};

struct send_descriptor {
  int peer;
  control_head head;
  descriptor fd;
};

/// Ends a `send_eager` whose time is up.
struct expire_send {
  int peer;
  ticket which;
};

/// Closes the link once its frames have left.
struct close_link {
  int peer;
  status reason;
};

struct abort_link {
  int peer;
  status reason;
};

struct attach_memory {
  int peer;
  address_ptr address;
  recipient<link_events> endpoint;
  /// The driver is also the route's link, so it need not be asked whether it can reach the peer.
  bool is_linked = false;
};

/// The id comes from `transfer_id`.
struct start_transfer {
  remote_memory::transfer work;
  bool writes;
};

struct give_up_transfer {
  std::uint64_t id;
};

/// Fails the peer's transfers.
struct detach_memory {
  int peer;
};

/// An endpoint's last word. A link that is being closed still sends its frames; any other is aborted.
struct forget_peer {
  int peer;
};

/// The answer is null if this driver cannot ask that worker's kernel.
struct make_probe {
  address_ptr address;
  std::function<void(std::shared_ptr<death_probe>)> answer;
};

/// Destroys the driver, and exits.
struct shut_down {};

}  // namespace msg

/// A transfer's id names its peer, so that the transport needs no table of them.
constexpr std::uint64_t transfer_id(int peer, std::uint32_t serial) noexcept {
  return std::uint64_t{serial} << 32 | static_cast<std::uint32_t>(peer);
}

}  // namespace comm::detail
