#pragma once

#include "actors/node/transport_actor.hpp"

namespace comm::detail {

using transport_list = std::vector<actor_ref<transport_actor>>;

/// The way to one peer.
struct route_choice {
  /// Null if there is none.
  transport_actor* link = nullptr;
  transport_actor* memory = nullptr;
  /// For each driver that might have been faster: its name, and why it is not used.
  std::vector<std::string> refusals;
};

/// Both sides come to the same link. `inbound`, if given, is one on which the peer has already reached us.
route_choice choose_route(const transport_list& transports, const worker_address& peer, transport_actor* inbound);

/// The place of a driver's key in a region's handle.
inline std::size_t key_index_of(const transport_actor& memory) noexcept {
  return memory.is_link() ? 1 : 0;
}

/// The drivers that the settings and the job's spread call for. Throws `comm::error`.
transport_list open_transports(node& owner);

actor_ref<transport_actor> open_transport(node& owner, const driver_factory& make);

}  // namespace comm::detail
