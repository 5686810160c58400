// Starting a job's ranks on this host: what comm-run does. Link with comm::launch.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <comm/duration.hpp>

namespace comm {

/// What `comm-run` reads from its command line.
struct launch_plan {
  /// Ranks that run the same command.
  struct program {
    /// How many.
    int ranks = 1;
    /// The program, looked up in PATH, and its arguments.
    std::vector<std::string> command{};
  };

  /// Ranks are numbered through the programs in order.
  std::vector<program> programs{};
  /// Gives each rank an equal share of the cores, when there are enough.
  bool bind = true;
  /// Lets the other ranks carry on when one fails.
  bool keep_going = false;
  /// Ends the job after this long.
  std::optional<any_duration> timeout{};
  /// Starts a failed rank again, up to this many times in all. A failure that leads to a restart is not the job's.
  int restarts = 0;
};

/// Reads a time as the settings write it, such as "500ms", "1.5s", "2min" or "1h". Gives nothing for other text.
std::optional<std::chrono::nanoseconds> parse_time(std::string_view text);

/// Runs the job to its end, and reports failures on standard error. Gives 0, or the status of the first failure:
/// the rank's exit code, 128 plus its signal, 124 for the timeout, or 126 or 127 if its program cannot be started.
/// A bad `COMM_*` value starts no rank, and gives 1.
///
/// Call it in a process with one thread and no other children: until it returns, it takes over the standard streams,
/// the signals that end or stop a process, and the reaping of children. It leaves the descriptor limit raised.
/// Throws `comm::error` for a bad plan and when the system fails it; no rank is left running then.
int launch(const launch_plan& plan);

}  // namespace comm
