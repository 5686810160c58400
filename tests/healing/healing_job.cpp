#include "tests/healing/healing_job.hpp"

#include <sstream>

namespace comm::test {

command healing_job::program(int deadline_seconds) const {
  return {RANK_PROGRAM, files_.path(), std::to_string(deadline_seconds)};
}

command healing_job::launched(const command& options, int deadline_seconds) const {
  return command{COMM_RUN} + options + program(deadline_seconds);
}

command healing_job::ring(int ranks, const command& wrapper) {
  return command{COMM_RUN, "-n", std::to_string(ranks)} + wrapper + command{RANK_PROGRAM};
}

int pid_of(process& job, const std::string& name) {
  const std::string line = job.wait_for_line(name + " is process ");
  return std::stoi(line.substr(line.rfind(' ')));
}

void await_team(process& job, const std::string& names) {
  std::istringstream each{names};
  for (std::string name; each >> name;) job.wait_for_line(name.append(" works with ").append(names) + '.');
}

}  // namespace comm::test
