#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "actors/runtime/loop.hpp"

namespace comm::detail {

/// Threads for actors that compute. They start with the first job. Any thread may call it.
class pool {
public:
  pool(job_runner& runner, std::size_t threads) : runner_{runner}, size_{threads} {}
  pool(const pool&) = delete;
  pool& operator=(const pool&) = delete;
  ~pool() { stop(); }

  void schedule(caf::resumable* job);
  [[nodiscard]] bool busy() const;
  /// Waits for the jobs that are running, and drops the rest.
  void stop();

private:
  void work();

  job_runner& runner_;
  std::size_t size_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<caf::resumable*> ready_;
  std::size_t running_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace comm::detail
