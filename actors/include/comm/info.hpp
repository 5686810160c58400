// What a worker's transports can do, and which of them lead to a peer. The results are copies. The threads that may
// use the team or worker may call.
#pragma once

#include <string>
#include <vector>

#include <comm/messenger.hpp>

namespace comm {

/// One transport that is open.
struct transport_info {
  /// As `COMM_TRANSPORTS` names it.
  std::string name;
  /// The most that it carries in one piece; longer messages are cut up. 0 if it carries no messages.
  std::size_t max_frame = 0;
  /// It reads and writes a peer's memory.
  bool remote_memory = false;
  /// It passes shared buffers without a copy.
  bool shared_buffers = false;
  /// The estimates that decide routes, after `COMM_LATENCY` and `COMM_BANDWIDTH`.
  duration latency{};
  /// See `latency`.
  double bytes_per_second = 0;
  /// Its interfaces, its provider or the like, in words.
  std::string details;
};

/// The names of all the transports that this build has.
std::vector<std::string> transport_names();
/// The transports that a team's or a worker's loop has open.
std::vector<transport_info> transports_of(const messenger& home);

/// How data gets to one peer.
struct route_info {
  /// The transport for messages; empty if none leads to the peer.
  std::string link;
  /// The one for remote memory; empty if large data goes through the link.
  std::string memory;
  /// "NAME: reason", for each transport that might have been faster.
  std::vector<std::string> refusals;
};

/// The route as it is now; it connects if need be. It waits for the loop, and throws like `request::wait`.
route_info route_to(const messenger& home, int peer);

/// What the system allows an unprivileged user's named queues; 0 where it does not tell.
struct queue_limits {
  /// The messages in one queue.
  std::size_t depth = 0;
  /// The bytes of one message.
  std::size_t message_size = 0;
  /// Of all users together.
  std::size_t queues = 0;
  /// Each queue counts with its full capacity.
  std::size_t bytes_per_user = 0;

  /// Any thread.
  static queue_limits of_system();
};

}  // namespace comm
