// The messages for a rank's services, beside the worker's `peer_events`.
#pragma once

#include <comm/names.hpp>

#include "actors/runtime/loop_dispatcher.hpp"
#include "actors/services/connection_manager.hpp"
#include "actors/services/job_events.hpp"

namespace comm::detail {

namespace msg {

// Operations, each of which finishes its request

struct publish_name : with_request {
  std::string name;
  caf::strong_actor_ptr actor;
  actor_interface offered;
};

struct unpublish_name : with_request {
  std::string name;
};

struct look_up_name : with_request {
  static constexpr bool only_waits = true;

  int peer;
  std::string name;
  if_missing policy;
  actor_interface wanted;
  actor_slot found;
};

struct spawn_remotely : with_request {
  int peer;
  std::string type;
  caf::message arguments;
  actor_interface wanted;
  actor_slot made;
};

/// Only ever fails.
struct await_loss : with_request {
  static constexpr bool only_waits = true;

  int peer;
};

struct await_stop : with_request {
  static constexpr bool only_waits = true;
};

struct connect_to : with_request {
  std::string address;
  std::string key;
  std::shared_ptr<int> peer;
};

// Other calls of the application

struct open_listener {
  std::shared_ptr<listening_port> sockets;
};

struct close_listener {
  std::uint16_t port;
};

struct subscribe_to_stop {
  caf::strong_actor_ptr actor;
};

struct subscribe_to_deaths {
  caf::strong_actor_ptr actor;
  std::shared_ptr<const communicator> members;
};

struct subscribe_to_joins {
  caf::strong_actor_ptr actor;
};

/// The descriptor turns readable at the first SIGINT or SIGTERM.
struct watch_signals {
  int fd;
};

struct stop_job {};

struct abort_job {
  std::string reason;
};

// From the rank

struct start_services {
  recipient<job_events> supervisor;
};

/// Fails all operations, now and later.
struct close_services {};

// From the services' own helpers

struct published_ended {
  std::string name;
};

struct subscriber_ended {
  caf::actor_id id;
};

struct address_resolved {
  std::uint64_t query;
  status outcome;
  std::vector<tcp::ip_port> places;
};

}  // namespace msg

using service_orders =
    protocol_of<msg::publish_name, msg::unpublish_name, msg::look_up_name, msg::spawn_remotely, msg::await_loss,
                msg::await_stop, msg::connect_to, msg::interrupt_request, msg::open_listener, msg::close_listener,
                msg::subscribe_to_stop, msg::subscribe_to_deaths, msg::subscribe_to_joins, msg::watch_signals,
                msg::stop_job, msg::abort_job, msg::start_services, msg::close_services, msg::published_ended,
                msg::subscriber_ended, msg::address_resolved>;

}  // namespace comm::detail
