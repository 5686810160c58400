#include "libcomm/bootstrap/slurm_shell.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

/// A shell with job control ignores SIGTSTP, and a script or a wrapper does not.
bool is_interactive_shell(const std::string& pid) {
  const auto ignored = parse_number<std::uint64_t>(process_status(pid, "SigIgn"), 16).value_or(0);
  return (ignored >> (SIGTSTP - 1) & 1) != 0;
}

bool was_started_with(const std::string& pid, const std::string& assignment) {
  std::ifstream environment{"/proc/" + pid + "/environ"};
  for (std::string entry; std::getline(environment, entry, '\0');)
    if (entry == assignment) return true;
  return false;
}

/// Empty if the descriptor is closed.
std::filesystem::path file_behind(const std::string& pid, const std::string& fd) {
  std::error_code closed;
  return std::filesystem::read_symlink("/proc/" + pid + "/fd/" + fd, closed);
}

}  // namespace

bool comes_from_slurm_shell(const char* name) {
  const auto value = variable(name);
  const auto task = variable("SLURM_TASK_PID");
  if (!value || !task || !variable("SLURM_PTY_PORT") || *task == std::to_string(::getpid())) return false;
  if (!is_interactive_shell(*task) || !was_started_with(*task, name + ('=' + *value))) return false;
  if (name != std::string_view{"PMI_FD"}) return true;
  // Another launcher may have given its socket the same number.
  const auto socket = file_behind("self", *value);
  return !socket.string().starts_with("socket:") || socket == file_behind(*task, *value);
}

bool has_pmix_of_other_slurm_step() {
  // It reads slurm.pmix.JOB.STEP.
  const std::string name = variable("PMIX_NAMESPACE").value_or("");
  const auto step = variable("SLURM_STEP_ID");
  return step && name.starts_with("slurm.pmix.") && !name.ends_with('.' + *step);
}

}  // namespace comm::detail
