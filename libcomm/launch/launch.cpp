#include <comm/launch.hpp>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/launch/child_environment.hpp"
#include "libcomm/launch/supervisor.hpp"
#include "libcomm/os/descriptor_limit.hpp"
#include "libcomm/units.hpp"

namespace comm::detail::launcher {
namespace {

int checked_size(const launch_plan& plan) {
  std::int64_t size = 0;
  for (const auto& program : plan.programs) {
    if (program.ranks < 1 || program.command.empty())
      throw error{errc::invalid_argument, "each program of a job needs a command and at least one rank"};
    size += program.ranks;
  }
  if (size < 1 || size > max_job_size)
    throw error{errc::invalid_argument, "a job has from 1 to " + std::to_string(max_job_size) + " ranks"};
  return static_cast<int>(size);
}

}  // namespace
}  // namespace comm::detail::launcher

std::optional<std::chrono::nanoseconds> comm::parse_time(std::string_view text) {
  return detail::parse_duration(text);
}

int comm::launch(const launch_plan& plan) try {
  using namespace detail::launcher;
  const int size = checked_size(plan);
  if (plan.restarts < 0)
    throw error{errc::invalid_argument, "a job's restarts must be 0 or more, not " + std::to_string(plan.restarts)};
  plug_closed_streams();
  detail::raise_descriptor_limit(size);
  return supervise(plan, size);
} catch (const std::bad_alloc&) {
  throw error{errc::exhausted, "out of memory"};
}
