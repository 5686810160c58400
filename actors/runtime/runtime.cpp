#include "actors/runtime/runtime.hpp"

#include "libcomm/os/host.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {
namespace {

/// Bounds what a kill can keep out of the trace.
constexpr duration trace_delay = std::chrono::milliseconds{100};

const settings& validated(const settings& config) {
  config.validate().check();
  return config;
}

placement alone() {
  return {.local_cpus = usable_cpus(), .job_key = random_value<secret_key>()};
}

int ranks_per_cpu(const placement& where, bool in_job) {
  // A bare worker cannot count its neighbours; with one CPU, any peer at all crowds it.
  const int cpus = std::max(1, where.local_cpus);
  return 1 + ((in_job ? where.local_size : 2) - 1) / cpus;
}

actor_host::options completed(actor_host::options setup, const settings& config, worker_id id) {
  setup.id = id;
  setup.pool_threads = config.threads != 0 ? config.threads : static_cast<std::size_t>(usable_cpus());
  return setup;
}

}  // namespace

runtime::runtime(const runtime_options& options)
    : config{validated(options.config)},
      in_job{options.where.has_value()},
      where{options.where ? *options.where : alone()},
      self{identity::make(where.job_key)},
      log{config.log, in_job ? "rank " + std::to_string(where.rank) : "libcomm"},
      turns{std::make_shared<loop>(config, ranks_per_cpu(where, in_job),
                                   options.time != nullptr ? *options.time : real_time)},
      host{actor_host::make(turns, completed(options.host, config, self.id))} {
  telemetry& view = turns->view();
  try {
    if (options.publishes_stats) view.publish(where);
  } catch (const error& problem) {
    log.info(std::string{"comm-top will not see this rank: "} + problem.what());
  }
  if (!in_job || config.trace.empty()) return;
  view.use(std::make_unique<timeline>(options.time != nullptr ? *options.time : real_time, where, log));
  view.trace()->on_unwritten = [this] {
    // A timer would change the run that the seed gives.
    if (!is_simulated()) turns->run_at(turns->now() + trace_delay, [this] { turns->view().trace()->flush(); });
  };
}

}  // namespace comm::detail
