#pragma once

#include "actors/pipeline/pipeline_actor.hpp"

namespace comm::detail {

/// How often the progress line is drawn.
inline constexpr duration progress_interval = std::chrono::milliseconds{250};

/// Spawns the one actor of a pipeline, on its first rank, that introduces the replicas to each other and decides
/// how it ends.
caf::actor spawn_coordinator(const std::shared_ptr<const pipeline_part>& part);

/// The name under which the other ranks find it.
std::string coordinator_name(const pipeline_part& part);

}  // namespace comm::detail
