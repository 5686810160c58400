#include "libcomm/launch/rank_starter.hpp"

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/launch/binding.hpp"
#include "libcomm/launch/child_environment.hpp"

namespace comm::detail::launcher {

rank_starter::rank_starter(const launch_plan& plan, job_streams& streams, int shared_socket)
    : streams_{streams}, request_{.environment = scrubbed_environment(), .inherited = shared_socket} {
  for (const auto& program : plan.programs) programs_.insert(programs_.end(), program.ranks, &program);
  request_.environment.push_back("COMM_SIZE=" + std::to_string(programs_.size()));
  cpu_set_t allowed{};
  if (plan.bind) ::sched_getaffinity(0, sizeof allowed, &allowed);
  cpus_ = share_cpus(allowed, static_cast<int>(programs_.size()));
}

std::optional<failure> rank_starter::start(int rank, const std::string& uri, rank_process& processes) {
  const int input = streams_.input_for(rank);
  const auto [output, errors] = streams_.add_outputs();
  request_.command = programs_[rank]->command;
  request_.streams = {input, output.get(), errors ? errors.get() : output.get()};
  request_.cpus = cpus_.empty() ? nullptr : &cpus_[rank];
  request_.environment.push_back("COMM_RANK=" + std::to_string(rank));
  request_.environment.push_back("COMM_LAUNCHER=" + uri);
  const int number = processes.start(request_);
  request_.environment.resize(request_.environment.size() - 2);
  if (number == 0) return std::nullopt;
  const auto why = system_failure("start " + request_.command[0], number);
  return failure{rank, name_ranks({rank}) + " " + why.message(), number == ENOENT ? 127 : 126};
}

}  // namespace comm::detail::launcher
