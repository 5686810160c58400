#pragma once

#include "actors/runtime/runtime.hpp"
#include "libcomm/store/store_queue.hpp"

namespace comm::detail {

/// How this rank opens the store in `directory`. Keyed actors and pipelines can share one.
inline store_options job_store_in(std::string directory, const runtime& env) {
  // Each job has a key of its own, which ranks that join later share.
  return {.directory = std::move(directory),
          .job = fingerprint_of(prove(env.where.job_key, "libcomm store", {})),
          .spans_hosts = env.spans_hosts() && !env.is_simulated(),
          .has_thread = !env.is_simulated()};
}

}  // namespace comm::detail
