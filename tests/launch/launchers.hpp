// Jobs under Open MPI's and MPICH's launchers.
#pragma once

#include "tests/launch/jobs.hpp"

namespace comm::test {

using variables = std::map<std::string, std::string>;

inline outcome run_under(const command& launcher, int count, const command& words, variables environment = {}) {
  const scratch_directory scratch;
  if (launcher.front() == "mpirun.openmpi") environment.insert(foreign_code.begin(), foreign_code.end());
  environment["TMPDIR"] = scratch.path();
  return run(isolated(launcher + command{"-n", std::to_string(count)} + words), {.environment = environment});
}

inline const command mpirun{"mpirun.openmpi",
                            "--allow-run-as-root",
                            "--oversubscribe",
                            "--host",
                            "localhost:4",
                            "--mca",
                            "odls_base_sigkill_timeout",
                            "0"};
inline const command hydra{"mpiexec.hydra", "-launcher", "fork", "-hosts", "127.0.0.1"};

inline bool can_use_pmix() {
  if (!HAVE_PMIX) MESSAGE("skipped: built without PMIx");
  return HAVE_PMIX && can_isolate();
}

}  // namespace comm::test
