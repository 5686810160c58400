// What makes a plan senseless. Each error names the stage.
#pragma once

#include "actors/pipeline/layout.hpp"

namespace comm::detail {

/// These throw `comm::error`: the first before the stages are placed, and the second after.
void check_stages(const plan_layout& plan);
void check_local_items(const plan_layout& plan);

status check_replayable(const plan_layout& plan);

}  // namespace comm::detail
