#include "libcomm/os/ptracer.hpp"

#include <sys/prctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "libcomm/os/host.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

struct choice {
  int ptracer = 0;
  /// Another rank, which shows whether a name is needed.
  std::optional<process_lineage> witness;
};

std::mutex choice_mutex;
choice chosen;
std::atomic<std::uint64_t> has_named{0};

void choose(const choice& next) {
  const std::lock_guard lock{choice_mutex};
  chosen = next;
}

int parent_of(int pid) {
  return parse_number<int>(process_status(std::to_string(pid), "PPid")).value_or(0);
}

/// The kernel does not tell a process its own ptracer. But ranks are alike, so what holds for another holds here.
bool is_open_without_libcomm(const process_lineage& rank) {
  std::uint64_t word = 1;
  const iovec here{&word, sizeof word};
  const iovec there{reinterpret_cast<void*>(rank.has_named), sizeof word};  // NOLINT(performance-no-int-to-ptr)
  return ::process_vm_readv(rank.pids[0], &here, 1, &there, 1, 0) == sizeof word && word == 0;
}

}  // namespace

process_lineage process_lineage::of_self() {
  process_lineage own{
      pid_namespace_id(), reinterpret_cast<std::uintptr_t>(&detail::has_named), {::getpid(), ::getppid()}};
  // The /proc of another PID namespace has other numbers.
  if (process_status("self", "Pid") != std::to_string(own.pids[0])) return own;
  for (std::size_t at = 2; at < own.pids.size() && own.pids[at - 1] != 0; ++at)
    own.pids[at] = parent_of(own.pids[at - 1]);
  return own;
}

void choose_ptracer(std::span<const process_lineage> other_ranks, started_by origin) {
  const auto own = process_lineage::of_self();
  std::vector<process_lineage> visible{other_ranks.begin(), other_ranks.end()};
  std::erase_if(visible, [&](const auto& rank) { return rank.pid_namespace != own.pid_namespace; });
  const auto ancestor = std::ranges::find_if(own.pids, [&](int pid) {
    return std::ranges::all_of(visible, [&](const auto& rank) { return std::ranges::count(rank.pids, pid) != 0; });
  });
  if (visible.empty() || ancestor == own.pids.end() || *ancestor == 0) return choose({});
  if (origin != started_by::launcher && (*ancestor == 1 || ::getsid(*ancestor) != ::getsid(0))) return choose({});
  // A rank may read its own descendants in any case, so they show nothing.
  const auto witness =
      std::ranges::find_if(visible, [&](const auto& rank) { return std::ranges::count(rank.pids, own.pids[0]) == 0; });
  choose({*ancestor, witness != visible.end() ? std::optional{*witness} : std::nullopt});
}

void choose_ptracer(int launcher_pid) {
  choose({launcher_pid});
}

void name_ptracer() {
  const std::lock_guard lock{choice_mutex};
  const auto [ptracer, witness] = std::exchange(chosen, {});
  if (ptracer == 0 || (witness && is_open_without_libcomm(*witness))) return;
  has_named = 1;
  // It fails where there is no Yama, and so no need.
  ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(ptracer), 0UL, 0UL, 0UL);
}

}  // namespace comm::detail
