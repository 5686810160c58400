// The shell of `srun -n 4 --pty bash` is task 0 of a step of four, and has that task's variables. But the other tasks
// are shells without input, so a program that is typed there is on its own.
#pragma once

namespace comm::detail {

/// Whether this process has the variable only because it runs in such a shell, and not from a launcher started there.
bool comes_from_slurm_shell(const char* name);

/// Whether `PMIX_NAMESPACE` is that of another step, such as the shell from which this one's srun was started.
bool has_pmix_of_other_slurm_step();

}  // namespace comm::detail
