// Hosts whose cgroups and huge pages are set up in other ways than this one's.
#include <doctest/doctest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <fstream>
#include <thread>

#include <comm/buffer.hpp>

#include "libcomm/os/cgroup.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

using detail::cpu_quota;

class mock_host {
public:
  /// `files` are below /sys/fs/cgroup.
  explicit mock_host(const std::map<std::string, std::string>& files) {
    for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  }

  [[nodiscard]] cpu_quota quota_in(const std::string& cgroups) const {
    write("proc/self/cgroup", cgroups);
    return cpu_quota::of_self(root_.path());
  }

private:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    std::ofstream{root_ / name} << text << '\n';
  }

  scratch_directory root_;
};

TEST_CASE("a CPU quota is found on the process's cgroup or any above it") {
  const std::int64_t online = ::sysconf(_SC_NPROCESSORS_ONLN);
  if (online < 2) {
    MESSAGE("skipped: no quota shows with one CPU");
    return;
  }
  const mock_host systemd{{{"system.slice/cpu.max", "max 100000"},
                           {"system.slice/a.service/cpu.max", "150000 100000"},
                           {"system.slice/b:c.service/cpu.max", "20000 100000"},
                           {"small.slice/cpu.max", "100000 100000"},
                           {"small.slice/a.scope/cpu.max", "800000 100000"},
                           {"small.slice/b.scope/cpu.max", "100000 100000"}}};
  CHECK(systemd.quota_in("0::/system.slice").cpus == online);
  CHECK(systemd.quota_in("0::/system.slice/a.service").cpus == 1);
  CHECK(systemd.quota_in("0::/system.slice/b:c.service").cpus == 1);
  CHECK(systemd.quota_in("0::/small.slice/a.scope").cpus == 1);
  CHECK(systemd.quota_in("0::/small.slice/a.scope").cgroup == systemd.quota_in("0::/small.slice/b.scope").cgroup);
  CHECK(systemd.quota_in("0::/system.slice/a.service").cgroup !=
        systemd.quota_in("0::/system.slice/b:c.service").cgroup);

  const mock_host version_1{{{"cpu/cpu.cfs_quota_us", "-1"},
                             {"cpu/cpu.cfs_period_us", "100000"},
                             {"cpu/job/cpu.cfs_quota_us", "100000"},
                             {"cpu/job/cpu.cfs_period_us", "100000"}}};
  CHECK(version_1.quota_in("5:memory:/\n4:cpuacct,cpu:/job/step\n0::/").cpus == 1);
  CHECK(version_1.quota_in("5:cpuset:/job\n4:cpu:/\n0::/job").cpus == online);

  const mock_host container{{{"cpu.max", "100000 100000"}}};
  CHECK(container.quota_in("0::/").cpus == 1);
  CHECK(container.quota_in("0::/docker/abc").cpus == 1);
}

/// Makes this thread's mmap fail with EINVAL if it asks for huge pages of the host's default size.
bool refuse_default_huge_pages() {
  std::array<sock_filter, 7> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, MAP_HUGETLB | std::uint32_t{MAP_HUGE_MASK} << MAP_HUGE_SHIFT),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MAP_HUGETLB, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_CASE("a buffer's huge pages do not depend on the host's default size") {
  if (!std::filesystem::exists("/sys/kernel/mm/hugepages/hugepages-2048kB")) {
    MESSAGE("skipped: this kernel has no huge pages of 2 MiB");
    return;
  }
  std::thread{[] {
    if (!refuse_default_huge_pages()) {
      MESSAGE("skipped: this kernel has no seccomp");
      return;
    }
    try {
      const buffer made{1, {memory_kind::huge_pages}};
      CHECK(made.kind() == memory_kind::huge_pages);
    } catch (const error& none_reserved) {
      CHECK_MESSAGE(contains(none_reserved.what(), "out of memory"), std::string{none_reserved.what()});
    }
  }}.join();
}

}  // namespace
}  // namespace comm::test
