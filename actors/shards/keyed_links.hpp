// Carries a rank's keyed messages to and from other processes, as packed mail between their gateways.
#pragma once

#include "actors/shards/keyed_wire.hpp"
#include "actors/shards/shards_protocol.hpp"
#include "libcomm/peer_map.hpp"

namespace comm::detail {

class keyed_links {
public:
  explicit keyed_links(actor_directory& directory) : directory_{directory} {}

  /// False once it is lost.
  [[nodiscard]] bool can_reach(int peer) { return gateway_of(peer, 0) != nullptr; }
  /// False if it is lost.
  bool send(int peer, const keyed_message& message);
  /// False if there is no message for the caller. A peer that has sent nonsense is dropped.
  bool receive(msg::packed_arrived& mail, keyed_message& into);
  void on_peer_lost(int peer) { links_.erase(peer); }

private:
  /// For one of the two gateways.
  struct stream {
    /// A proxy; null until something is sent.
    caf::strong_actor_ptr gateway;
    type_places sent;
    type_places received;
  };

  /// Null if the peer is lost.
  stream* gateway_of(int peer, std::size_t which) {
    auto* link = links_.find(peer);
    stream* way = link != nullptr && (*link)[which].gateway ? &(*link)[which] : open(peer, which);
    return way != nullptr && !compat::has_ended(*way->gateway->get()) ? way : nullptr;
  }
  [[gnu::noinline]] stream* open(int peer, std::size_t which);

  actor_directory& directory_;
  peer_map<std::array<stream, 2>> links_;
  wire_message wire_;
};

}  // namespace comm::detail
