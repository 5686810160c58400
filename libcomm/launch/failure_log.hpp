// Collects a job's failures, and orders them with the first cause first.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace comm::detail::launcher {

struct failure {
  static constexpr int no_rank = -1;

  int rank = no_rank;
  /// A whole sentence. Empty for a failure that prints nothing, such as a closed output pipe.
  std::string text;
  int exit_code = 1;
  /// True for a crash or a kill, which cannot result from another rank's exit.
  bool spontaneous = false;
  /// True if the rank chose this status when it announced its exit. The failure then dates from that moment.
  bool announced = false;
  /// The wait status that `text` describes, or 0. Ranks that ended alike can share a line of the report.
  int wait_status = 0;
  /// False if the rank never joined the job, so that no other rank can have made it fail.
  bool joined = true;
};

/// "exited with status 3" or "was killed by signal 9 (Killed)".
std::string describe_end(int wait_status, std::size_t ranks = 1);
/// Describes a non-zero wait status.
failure failure_from(int rank, int wait_status);

class failure_log {
public:
  explicit failure_log(int size) : departures_(size), exit_notices_(size), blamed_(size) {}

  /// Records when a rank left the job, which is often well before its exit status is known.
  void departed(int rank);
  [[nodiscard]] bool has_departed(int rank) const { return departures_[rank] != 0; }
  /// Records when a rank chose its exit status. It stays in the job until the other ranks end.
  void announced_exit(int rank) { exit_notices_[rank] = ++clock_; }
  [[nodiscard]] bool has_announced_exit(int rank) const { return exit_notices_[rank] != 0; }
  /// Clears both records for a rank that joins another job.
  void returned(int rank) { departures_[rank] = exit_notices_[rank] = 0; }

  /// Keeps one failure for each rank.
  void add(failure what);

  [[nodiscard]] int exit_code() const;
  /// Gives the report lines that no earlier call gave.
  std::vector<std::string> take_unreported();
  [[nodiscard]] std::vector<int> failed_ranks() const;

private:
  struct entry {
    failure what;
    std::uint64_t moment;
  };

  /// The ranks that share the line of `first`, in rising order. Marks the others as reported.
  std::vector<int> take_alike(const failure& first);

  std::uint64_t clock_ = 0;
  std::vector<std::uint64_t> departures_;
  std::vector<std::uint64_t> exit_notices_;
  std::vector<bool> blamed_;
  /// In the order of the report.
  std::vector<entry> entries_;
};

}  // namespace comm::detail::launcher
