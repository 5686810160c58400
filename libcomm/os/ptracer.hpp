// Under Yama only a process's ancestors may read its memory, and the descendants of one more process that it names: its
// ptracer. The kernel keeps one name for the whole process, and so does this file.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace comm::detail {

/// What the other ranks of a host need to know of a process to choose their ptracer.
struct process_lineage {
  std::uint64_t pid_namespace;
  /// The address of a word that says whether libcomm has named the process's ptracer.
  std::uint64_t has_named;
  /// The process, its parent, and so on. Zeros follow the last one that is known.
  std::array<std::int32_t, 16> pids;

  static process_lineage of_self();
};

enum class started_by { launcher, anything };

/// Chooses the nearest ancestor that this process shares with the host's `other_ranks`. Without a launcher that may be
/// a service manager or a login server, which would admit unrelated processes. So it then has to be in this session.
void choose_ptracer(std::span<const process_lineage> other_ranks, started_by origin);
void choose_ptracer(int launcher_pid);

/// Names the chosen process, once, unless the ranks can read each other without it. An MPI library's own choice
/// therefore stays.
void name_ptracer();

}  // namespace comm::detail
