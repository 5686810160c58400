// The messages by which mail reaches out. They go to the worker, which passes those that name a peer to its endpoint.
#pragma once

#include "actors/runtime/loop_actor.hpp"
#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

class proxy;

/// Answers a request with `reason`; other mail to an actor that has ended is dropped, as CAF does.
void bounce_mail(const caf::strong_actor_ptr& sender, caf::message_id id, const caf::error& reason);
void send_room(const caf::actor& receiver, const caf::strong_actor_ptr& asker, std::size_t amount);

/// Holds a message's proxy while it waits in the mailbox of the worker or the endpoint, and counts it for the throttle.
class mail_in_transit {
public:
  mail_in_transit() = default;
  mail_in_transit(const mail_in_transit&) = delete;
  mail_in_transit& operator=(const mail_in_transit&) = delete;
  ~mail_in_transit();

  void begin(proxy& to, const caf::mailbox_element& element);
  void begin(proxy& to, std::size_t size);

private:
  caf::strong_actor_ptr proxy_;
  std::size_t cost_ = 0;
};

/// The same for packed mail, with all that it has borrowed.
struct packed_in_transit : mail_in_transit {
  bytes content;
  std::vector<caf::strong_actor_ptr> handles;
  caf::strong_actor_ptr sender;
};

namespace msg {

struct send_mail {
  using storage = mail_in_transit;
  static constexpr bool is_hot = true;

  int peer;
  proxy* to;
  caf::mailbox_element_ptr element;

  void own(mail_in_transit& transit) const { transit.begin(*to, *element); }
  void bounce(const status& reason) const;
};

/// Mail that is bytes already, for the peer's `key_service`. It takes the credit of `to` as other mail does.
struct send_packed {
  using storage = packed_in_transit;
  static constexpr bool is_hot = true;

  int peer;
  proxy* to;
  /// They arrive as one.
  bytes_view front;
  bytes_view rest{};
  std::span<const caf::strong_actor_ptr> handles{};
  /// May be null.
  caf::actor_control_block* sender = nullptr;

  void own(packed_in_transit& transit);
  void bounce(const status& reason) const;
};

/// A local actor has made or removed a link to the peer's actor.
struct send_link {
  int peer;
  frame_kind kind;
  caf::strong_actor_ptr remote;
  caf::strong_actor_ptr local;
};

struct ask_room {
  int peer;
  caf::actor receiver;
  caf::strong_actor_ptr asker;

  void bounce(const status& /*reason*/) const { send_room(receiver, asker, 0); }
};

struct send_control {
  int peer;
  control_head head;
  bytes_view body{};

  void own(message_storage& storage) { storage.copy(body); }
};

/// An actor that the peer holds has ended.
struct send_down {
  int peer;
  caf::actor_id id;
  caf::error reason;
};

/// There are new proxies for the peer's actors, which it must be told of.
struct imports_changed {
  int peer;
};

/// The endpoint lets go of `token` once the peer knows of all our proxies for its actors, or is lost.
struct confirm_imports {
  int peer;
  std::shared_ptr<void> token;
};

/// A probe has found its receiver held by the backlog for this peer's actor `probe.id`.
struct pass_probe {
  int peer;
  control_head probe;
};

/// Tells the peer how to reach another, unless it knows.
struct introduce_peer {
  int peer;
  int subject;
};

/// Connects, so that the peer's death would be noticed.
struct watch_peer {
  int peer;
};

/// Closes the link at once.
struct drop_peer {
  int peer;
  status reason;
};

/// For the worker itself: an actor in the export table has ended.
struct export_ended {
  caf::actor_id id;
  caf::error reason;
};

/// For the worker itself: the actor no longer expects these responses.
struct requests_expired {
  caf::actor_id requester;
  std::vector<std::uint64_t> responses;
};

}  // namespace msg

using peer_mail = protocol_of<msg::send_mail, msg::send_packed, msg::send_link, msg::ask_room, msg::send_control,
                              msg::send_down, msg::imports_changed, msg::confirm_imports, msg::pass_probe,
                              msg::introduce_peer, msg::watch_peer, msg::drop_peer>;
using mail_events = peer_mail::with<msg::export_ended, msg::requests_expired>;
using mail_port = recipient<mail_events>;

}  // namespace comm::detail
