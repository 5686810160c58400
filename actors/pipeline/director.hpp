#pragma once

#include "actors/pipeline/ending.hpp"

namespace comm::detail {

/// Spawns the actor that runs one rank's part of a pipeline: it owns the rank's replicas and speaks for them to the
/// coordinator. It calls `on_end` with itself, and then ends. If `owner` ends first, the pipeline fails, and what is
/// lost by that fails the rank's exit status.
caf::actor spawn_director(const std::shared_ptr<const pipeline_part>& part, caf::actor owner,
                          std::function<void(ending, const pipeline_actor&)> on_end);

}  // namespace comm::detail
