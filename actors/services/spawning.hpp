// Both sides of spawning an actor in another process.
#pragma once

#include <comm/names.hpp>

#include "actors/services/control_rpc.hpp"

namespace comm::detail {

/// The question for `verb::spawn`, whose handles it mentions to `rpc`. These two throw `comm::error`.
bytes make_spawn_order(actor_directory& directory, control_rpc& rpc, const std::string& type,
                       const caf::message& arguments, const actor_interface& wanted);
/// Gives the new actor, which lives until it ends itself.
caf::strong_actor_ptr carry_out_spawn_order(actor_directory& directory, bytes_view order);

}  // namespace comm::detail
