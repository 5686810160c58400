#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail {

/// Sees a rank through an abort under a cluster's launcher, which kills all ranks as soon as it is asked to or one
/// exits with a failure. So the ranks first end their actors and wait for each other. The launcher is asked only if
/// that takes too long, and by a thread, because the rank itself may be the one that is stuck.
class orderly_abort {
public:
  /// The two are never called at once.
  struct launcher_calls {
    /// Returns when all ranks have called it. Throws `comm::error` if the deadline comes first.
    std::function<void(deadline)> barrier;
    std::function<void()> kill_job;
  };

  orderly_abort(std::chrono::nanoseconds limit, launcher_calls calls);
  orderly_abort(const orderly_abort&) = delete;
  orderly_abort& operator=(const orderly_abort&) = delete;
  /// Waits for the other ranks.
  ~orderly_abort();

private:
  /// The thread outlives this object.
  struct shared_state {
    std::mutex mutex;
    launcher_calls calls;
    bool is_over = false;

    void kill_job();
  };

  deadline end_;
  std::shared_ptr<shared_state> state_ = std::make_shared<shared_state>();
  int owner_ = ::getpid();
};

}  // namespace comm::detail
