#pragma once

#include "tests/support/soak.hpp"

namespace comm::test {

/// Draws a job, its settings and its programs from the seed, and runs it. Most seeds then run again with deaths, at
/// steps drawn from those of the first run. With `ranks` the job has that many, and only collectives.
soak_result simulate(const soak_case& which);

}  // namespace comm::test
