#include "libcomm/launch/binding.hpp"

#include <hwloc.h>

#include <cstdlib>
#include <memory>

namespace comm::detail::launcher {
namespace {

using cpu_sets = std::vector<cpu_set_t>;
using topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

topology load_topology() {
  // hwloc's plug-ins only find devices, and loading them takes longer than starting a small job.
  const bool hide_plugins = std::getenv("HWLOC_PLUGINS_PATH") == nullptr;
  if (hide_plugins) ::setenv("HWLOC_PLUGINS_PATH", "", 0);
  hwloc_topology_t raw = nullptr;
  topology machine{hwloc_topology_init(&raw) == 0 ? raw : nullptr, hwloc_topology_destroy};
  if (hide_plugins) ::unsetenv("HWLOC_PLUGINS_PATH");
  if (!machine) return machine;
  // Skip the x86 component. It runs on every CPU in turn, and adds nothing to what Linux reports.
  hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(raw) != 0) machine.reset();
  return machine;
}

/// The allowed part of each core or hardware thread, in the machine's order.
cpu_sets units_of(const topology& machine, hwloc_obj_type_t type, const cpu_set_t& allowed) {
  cpu_sets units;
  for (hwloc_obj_t unit = nullptr; (unit = hwloc_get_next_obj_by_type(machine.get(), type, unit)) != nullptr;) {
    cpu_set_t cpus{};
    for (int cpu = hwloc_bitmap_first(unit->cpuset); cpu >= 0; cpu = hwloc_bitmap_next(unit->cpuset, cpu))
      if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &cpus);
    if (CPU_COUNT(&cpus) != 0) units.push_back(cpus);
  }
  return units;
}

cpu_sets one_cpu_each(const cpu_set_t& allowed) {
  cpu_sets shares;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    auto& share = shares.emplace_back();
    CPU_SET(cpu, &share);
  }
  return shares;
}

}  // namespace

cpu_sets share_cpus(const cpu_set_t& allowed, int ranks) {
  if (ranks < 2 || ranks > CPU_COUNT(&allowed)) return {};
  if (ranks == 2 && CPU_COUNT(&allowed) == 2) return one_cpu_each(allowed);
  const auto machine = load_topology();
  if (!machine) return {};
  auto units = units_of(machine, HWLOC_OBJ_CORE, allowed);
  if (std::ssize(units) < ranks) units = units_of(machine, HWLOC_OBJ_PU, allowed);
  if (std::ssize(units) < ranks) return {};

  cpu_sets shares(ranks);
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    // Leave spare units between the shares, so that the shares spread over all packages.
    const auto first = rank * units.size() / shares.size();
    for (auto unit = first; unit < first + units.size() / shares.size(); ++unit)
      CPU_OR(&shares[rank], &shares[rank], &units[unit]);
  }
  return shares;
}

}  // namespace comm::detail::launcher
