#include "libcomm/os/host.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "libcomm/os/cgroup.hpp"

namespace comm::detail {
namespace {

std::uint64_t inode_of(const char* path) {
  struct stat facts {};
  return ::stat(path, &facts) == 0 ? facts.st_ino : 0;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string process_status(const std::string& pid, const std::string& name) {
  std::ifstream file{"/proc/" + pid + "/status"};
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(name + ":\t")) return line.substr(name.size() + 2);
  return {};
}

std::uint64_t host_id() {
  std::string text;
  if (!(std::ifstream{"/proc/sys/kernel/random/boot_id"} >> text)) text = host_name();
  text += std::to_string(inode_of("/proc/self/ns/net"));
  // FNV-1a, because std::hash may differ between the programs of one job.
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::uint64_t pid_namespace_id() {
  return inode_of("/proc/self/ns/pid");
}

int usable_cpus() {
  const auto quota = static_cast<int>(cpu_quota::of_self().cpus);
  cpu_set_t set;
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return quota;
  return std::min(CPU_COUNT(&set), quota);
}

bool has_ended(const descriptor& pidfd) {
  pollfd ending{pidfd.get(), POLLIN, 0};
  return ::poll(&ending, 1, 0) > 0;
}

descriptor open_pidfd(int pid) {
  return descriptor{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
}

}  // namespace comm::detail
