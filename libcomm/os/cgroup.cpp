#include "libcomm/os/cgroup.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace comm::detail {
namespace {

namespace fs = std::filesystem;

void apply_quota_in(const fs::path& cgroup, cpu_quota& tightest) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream{cgroup / "cpu.max"} >> quota >> period)) {
    std::ifstream{cgroup / "cpu.cfs_quota_us"} >> quota;
    std::ifstream{cgroup / "cpu.cfs_period_us"} >> period;
  }
  if (quota <= 0 || period <= 0) return;
  const std::int64_t cpus = std::max<std::int64_t>(quota / period, 1);
  // In a tie the outer one counts, which more processes share.
  if (struct stat facts{}; cpus < tightest.cpus && ::stat(cgroup.c_str(), &facts) == 0) tightest = {facts.st_ino, cpus};
}

}  // namespace

cpu_quota cpu_quota::of_self(const fs::path& root) {
  cpu_quota tightest{0, std::max(1L, ::sysconf(_SC_NPROCESSORS_ONLN))};
  std::ifstream hierarchies{root / "proc/self/cgroup"};
  // Each line is "number:controllers:path". Version 2 lists no controllers.
  for (std::string number, controllers, path; std::getline(hierarchies, number, ':') &&
                                              std::getline(hierarchies, controllers, ':') &&
                                              std::getline(hierarchies, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    // In a container the mount may be the process's own cgroup, and the rest of the path does not exist.
    fs::path cgroup = root / (controllers.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    apply_quota_in(cgroup, tightest);
    for (const auto& name : fs::path{path}.relative_path()) apply_quota_in(cgroup /= name, tightest);
  }
  return tightest;
}

}  // namespace comm::detail
