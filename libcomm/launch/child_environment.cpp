#include "libcomm/launch/child_environment.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include <comm/settings.hpp>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/descriptor.hpp"

namespace comm::detail::launcher {

std::vector<std::string> scrubbed_environment() {
  constexpr std::array prefixes{"COMM_RANK=", "COMM_SIZE=",       "COMM_LAUNCHER=", "COMM_RENDEZVOUS=",
                                "COMM_KEY=",  "COMM_KEY_FILE=",   "PMI_",           "PMIX_",
                                "HYDRA_",     "OMPI_COMM_WORLD_", "SLURM_PROCID=",  "SLURM_STEP_NUM_TASKS="};
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text{*entry};
    if (std::ranges::none_of(prefixes, [&](const char* prefix) { return text.starts_with(prefix); }))
      kept.emplace_back(text);
  }
  return kept;
}

status check_settings() {
  settings scratch;
  for (const auto& each : scratch.list())
    if (const auto value = variable(each.name.c_str()))
      if (auto outcome = scratch.set(each.name, *value); !outcome.ok()) return outcome;
  return {};
}

void plug_closed_streams() {
  for (int fd = 0; fd < 3; ++fd)
    if (::fcntl(fd, F_GETFD) < 0) checked_descriptor(::open("/dev/null", O_RDONLY), "open /dev/null").release();
}

bool output_streams_coincide() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

}  // namespace comm::detail::launcher
