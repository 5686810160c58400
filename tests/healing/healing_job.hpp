// Real jobs of the program in rank.cpp.
#pragma once

#include "tests/support/process.hpp"

namespace comm::test {

/// The directory by which a test steers such a job.
class healing_job {
public:
  /// The program, with the deadline of its calls.
  [[nodiscard]] command program(int deadline_seconds = 50) const;
  [[nodiscard]] command launched(const command& options, int deadline_seconds = 50) const;
  /// The other program of rank.cpp, under `wrapper`.
  [[nodiscard]] static command ring(int ranks, const command& wrapper);

  void stop() const { files_.write("stop", ""); }
  /// `name` is a rank and its restarts, such as "2.0".
  void dismiss(const std::string& name) const { files_.write("leave-" + name, ""); }

private:
  scratch_directory files_;
};

/// Waits for that process to start.
int pid_of(process& job, const std::string& name);
/// Waits until each of `names`, such as "0.0 1.2", has said that it works with just those.
void await_team(process& job, const std::string& names);

}  // namespace comm::test
