#pragma once

#include <string>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/os/descriptor.hpp"
#include "libcomm/reactor/timers.hpp"
#include "libcomm/telemetry/trace_format.hpp"

namespace comm::detail {

enum class if_locked { wait, give_up };

/// The JSON file that all ranks of a job write, in turns under a lock. It is whole after each turn, so that it opens
/// also while the job runs or after it was killed. Its first line names the job and the origin of its times.
class trace_file {
public:
  /// The job's first rank to come replaces what the file held. Throws `comm::error`.
  trace_file(std::string path, std::uint64_t job, time_point now);

  /// The file's time 0 on this rank's clock.
  [[nodiscard]] time_point origin() const noexcept { return origin_; }
  /// Each event starts with `trace_separator`. False if it has given up. Throws `comm::error`, and leaves the file as
  /// it was.
  bool append(std::string_view events, if_locked policy);

private:
  /// Empty unless it is this job's.
  [[nodiscard]] std::optional<trace_header> read_header() const;
  [[nodiscard]] std::string read_at(std::size_t offset, std::size_t size) const;
  [[nodiscard]] std::size_t end_of_events() const;
  [[nodiscard]] status write_at(std::size_t offset, std::string_view text) const;

  std::string path_;
  std::uint64_t job_;
  descriptor file_;
  time_point origin_;
};

}  // namespace comm::detail
