#pragma once

#include <map>

#include "libcomm/reactor/timers.hpp"
#include "transports/shm/control_socket.hpp"
#include "transports/shm/ring.hpp"

namespace comm::detail::shm {

/// All that the driver holds for one peer.
struct connection {
  int peer = 0;
  worker_id id = 0;
  key_kind kind = key_kind::job;
  secret_key key{};
  /// The peer has dialled first, so our hello is a reply.
  bool was_called = false;

  /// Empty until our hello has gone.
  ring_writer out;
  /// Empty until the peer's hello has come.
  ring_reader in;
  /// Empty until either side has dialled.
  descriptor socket;
  /// When both sides dial at once, the socket of the higher id is spare until that side closes it.
  descriptor spare;
  /// The peer's pidfd. A child that it forked can keep its socket open, but not this.
  descriptor process;

  std::uint64_t descriptors_sent = 0;
  std::uint64_t descriptors_taken = 0;
  std::map<std::uint64_t, descriptor> descriptors_received;

  /// `poll` looks at it. Otherwise its rings are marked as asleep, and the doorbell reactivates it.
  bool active = false;
  /// It has had traffic since the last sweep.
  bool used = false;
  /// A frame has gone since the last poll. That begins a burst, which the next poll ends.
  bool in_burst = false;
  bool has_skipped_fence = false;
  /// When a reader that has gone to sleep during the peer's burst can trust its flag.
  time_point look_again_at{};
  /// The last poll found a frame.
  bool flowing = false;
  /// The size of a frame that found no room.
  std::size_t wanted = 0;
  /// When to retry, if the socket is full rather than the ring.
  time_point retry_at{};
  /// Set when it is to be closed at the next poll.
  status failure;
  /// Its position in the driver's list while it is `active`.
  std::size_t active_index = 0;
};

}  // namespace comm::detail::shm
