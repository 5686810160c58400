#include "libcomm/telemetry/hold.hpp"

#include <sys/prctl.h>

#include <thread>

#include "libcomm/log.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {

settings with_deadlines_for_hold(settings config) {
  constexpr std::chrono::days year{365};
  // The timeout for silent hosts stays, because the kernel answers keepalives for a rank that a debugger has stopped.
  if (config.hold) config.start_timeout = config.stall_timeout = config.shutdown_timeout = year;
  return config;
}

bool is_held(const settings& config, const placement& where) {
  if (config.hold >= where.size)
    throw error{errc::invalid_argument, "COMM_HOLD=\"" + std::to_string(*config.hold) +
                                            "\" is not valid: the job has ranks 0 to " +
                                            std::to_string(where.size - 1)};
  return config.hold == where.rank;
}

void wait_for_debugger(int rank) {
  // Let any process attach. Yama otherwise allows only ancestors.
  ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const std::string pid = std::to_string(::getpid());
  logger{log_level::error, "rank " + std::to_string(rank)}.error("pid " + pid + " on " + host_name() +
                                                                 " waits for a debugger, such as: gdb -p " + pid);
  while (process_status("self", "TracerPid") == "0") std::this_thread::sleep_for(std::chrono::milliseconds{20});
}

}  // namespace comm::detail
