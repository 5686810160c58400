#pragma once

#include "actors/pipeline/pipeline_actor.hpp"

namespace comm::detail {

/// Starts this rank's part of a plan with checkpoints, and tries it again when ranks die or join. The actor that it
/// gives fills in `report` and then ends. `part` has no layout for particular ranks yet. Throws `comm::error`.
caf::actor spawn_runner(pipeline_part part, std::vector<stream_end> sinks, bool has_all_ranks, caf::actor owner,
                        std::shared_ptr<pipeline_report> report);

}  // namespace comm::detail
