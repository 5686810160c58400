// Where a stage's function runs if not on the loop.
#pragma once

#include <functional>
#include <memory>

#include <caf/fwd.hpp>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

struct runtime;

enum class last_task { at_its_end, may_block };

/// Runs tasks in order. Called on the loop.
class executor {
public:
  executor() = default;
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;
  virtual ~executor() = default;

  virtual void run(std::function<void()> task) = 0;
  /// No more tasks will come. One that may block is left to itself.
  virtual void retire(last_task last) = 0;
};

/// Throws if there can be no more threads. A simulated rank gets none: its tasks run on the loop, a little later.
std::shared_ptr<executor> make_thread_executor(const runtime& env);
/// Call it in `host`. The tasks run as its handlers do.
std::shared_ptr<executor> make_actor_executor(caf::event_based_actor* host);

/// The clock that times tasks. A thread that is left behind can still read it.
std::function<time_point()> task_clock(const runtime& env);

}  // namespace comm::detail
