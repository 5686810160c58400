// Where a stage's function runs if not on the loop.
#pragma once

#include <functional>
#include <memory>

#include <caf/fwd.hpp>

namespace comm::detail {

/// Runs tasks in order. Called on the loop.
class executor {
public:
  executor() = default;
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;
  virtual ~executor() = default;

  virtual void run(std::function<void()> task) = 0;
  /// No more tasks will come. With `wait`, the caller knows that the last is at its end; otherwise a task that is
  /// blocked is left to itself.
  virtual void retire(bool wait) = 0;
};

/// Throws if there can be no more threads.
std::shared_ptr<executor> make_thread_executor();
/// Call it in `host`. The tasks run as its handlers do.
std::shared_ptr<executor> make_actor_executor(caf::event_based_actor* host);

}  // namespace comm::detail
