#pragma once

#include <set>

#include "actors/mail/actor_directory.hpp"
#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// A worker's address with its guest key. Nothing for a peer whose guest key we have not been given.
std::optional<worker_address> pass_of(const runtime& env, const peer_table& peers, int peer);

/// Makes handles work beyond a job. Ahead of a message that names an actor of a worker which the peer may not know
/// goes an `introduction`: that worker's pass, sealed under the peer's guest key.
class address_exchange {
public:
  address_exchange(peer_port& port, actor_directory& directory, int peer)
      : port_{port}, directory_{directory}, peer_{peer} {}

  /// Does nothing if the peer knows that worker.
  void introduce(int subject);
  /// Throws `comm::error`.
  void on_introduction(bytes_view sealed);

private:
  peer_port& port_;
  actor_directory& directory_;
  int peer_;
  std::set<int> introduced_;
};

}  // namespace comm::detail
