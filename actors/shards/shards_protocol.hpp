// The messages for a rank's shard actor, beside `membership_events` and `peer_events`.
#pragma once

#include <comm/detail/keyed_kind.hpp>

#include "actors/membership/membership_protocol.hpp"
#include "actors/shards/keyed_message.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "libcomm/store/store_queue.hpp"

namespace comm::detail {

class keyed_handle;
class shard_actor;

/// Counts a message for the throttle while it waits in the shard actor's mailbox.
class keyed_transit {
public:
  keyed_transit() = default;
  keyed_transit(const keyed_transit&) = delete;
  keyed_transit& operator=(const keyed_transit&) = delete;
  ~keyed_transit();

  void begin(const keyed_handle& handle, const caf::mailbox_element& element);

private:
  caf::strong_actor_ptr handle_;
  std::size_t cost_ = 0;
};

namespace msg {

// From the application

struct route_mail {
  using storage = keyed_transit;

  const keyed_handle* to;
  caf::mailbox_element_ptr element;

  void own(keyed_transit& transit) const { transit.begin(*to, *element); }
  void bounce(const status& reason) const { bounce_mail(element->sender, element->mid, to_error(reason)); }
};

struct add_kind {
  keyed_kind kind;
};

struct await_kind : with_request {
  std::string name;
};

// From keyed actors

struct save_state {
  std::uint64_t activation;
  /// Nothing erases it.
  std::optional<bytes> state;
};

struct await_saves : with_request {
  std::uint64_t activation;
};

struct call_answered {
  std::uint64_t ticket;
  /// Null if the request was dropped.
  caf::mailbox_element_ptr response;
};

struct activation_ended {
  std::uint64_t activation;
  caf::error reason;
};

// From itself, and from the gateways

struct keyed_arrived {
  keyed_message message;
};

/// Dropping the marker gives the peer its credit for the mail before it.
struct credit_due {
  caf::mailbox_element_ptr marker;
};

// From the stores' threads, and from the services

struct store_opened {
  std::string kind;
  status outcome;
  store_queue::kind_info info;
};

struct record_read {
  std::string label;
  status outcome;
  std::optional<bytes> record;
};

struct record_written {
  std::string label;
  status outcome;
};

struct link_dialled {
  std::shared_ptr<const client_link> link;
  status outcome;
  int peer;
};

// From the rank

struct open_keys {
  recipient<membership_orders> membership;
};

struct close_keys {};

}  // namespace msg

using key_orders = protocol_of<msg::route_mail, msg::add_kind, msg::save_state, msg::call_answered,
                               msg::activation_ended, msg::keyed_arrived, msg::credit_due, msg::store_opened,
                               msg::record_read, msg::record_written, msg::link_dialled>;

/// How handles and states reach their rank's shard actor. Any thread.
struct keyed_home : std::enable_shared_from_this<keyed_home> {
  runtime_ptr env;
  worker_ref worker;
  team world;
  recipient<key_orders> orders;
  /// The same actor, for operations.
  shard_actor* server = nullptr;
  /// The peer that each shard's mail goes to, so that a sender can be held for its backlog.
  std::array<std::atomic<int>, shard_count> owners{};

  std::atomic<std::uint64_t> links{0};
  std::mutex mutex;
  std::set<std::string> declared;
};

struct client_link {
  /// Counts the rank's links.
  std::uint64_t number;
  std::vector<std::string> addresses;
  std::string key;
  duration patience;
};

}  // namespace comm::detail
