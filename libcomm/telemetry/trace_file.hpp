#pragma once

#include <string>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/os/descriptor.hpp"
#include "libcomm/reactor/timers.hpp"
#include "libcomm/telemetry/trace_format.hpp"
#include "libcomm/telemetry/trace_lock.hpp"

namespace comm::detail {

enum class if_locked { wait, give_up };

/// The JSON file that all ranks of a job append to under a lock. It is valid JSON after each append, so it opens while
/// the job runs or after it was killed. Its first line is a `trace_header`.
class trace_file {
public:
  /// The first rank of a job to open the file truncates it, if it is a trace or ends in .json. Throws `comm::error`.
  trace_file(std::string path, std::uint64_t job, time_point now);

  /// The file's time 0 on this rank's clock.
  [[nodiscard]] time_point origin() const noexcept { return origin_; }
  /// Each event starts with `trace_separator`. False if the file is locked and `policy` is `give_up`. On failure it
  /// throws `comm::error` and leaves the file unchanged.
  bool append(std::string_view events, if_locked policy);

private:
  /// Empty unless the file belongs to this job.
  [[nodiscard]] std::optional<trace_header> read_header() const;
  [[nodiscard]] std::string read_at(std::size_t offset, std::size_t size) const;
  [[nodiscard]] std::size_t end_of_events() const;
  [[nodiscard]] status write_at(std::size_t offset, std::string_view text) const;

  std::string path_;
  std::uint64_t job_;
  descriptor file_;
  trace_lock lock_;
  time_point origin_;
};

}  // namespace comm::detail
