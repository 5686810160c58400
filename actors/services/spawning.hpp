// Both sides of spawning an actor in another process.
#pragma once

#include <comm/names.hpp>

#include "actors/services/switchboard.hpp"

namespace comm::detail {

/// The question for `verb::spawn`. These two throw `comm::error`.
bytes make_spawn_order(node& home, const std::string& type, const caf::message& arguments,
                       const actor_interface& wanted);
/// Gives the new actor's id.
caf::actor_id carry_out_spawn_order(node& home, bytes_view order);

}  // namespace comm::detail
