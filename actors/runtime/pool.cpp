#include "actors/runtime/pool.hpp"

namespace comm::detail {

void pool::schedule(caf::resumable* job) {
  std::unique_lock lock{mutex_};
  if (stopping_) {
    lock.unlock();
    return runner_.discard(job);
  }
  ready_.push_back(job);
  while (threads_.size() < size_) threads_.emplace_back([this] { work(); });
  has_work_.notify_one();
}

bool pool::busy() const {
  const std::lock_guard lock{mutex_};
  return running_ != 0 || !ready_.empty();
}

void pool::work() {
  const time_source clock;
  time_slice slice{clock};
  std::unique_lock lock{mutex_};
  for (;;) {
    has_work_.wait(lock, [this] { return stopping_ || !ready_.empty(); });
    if (stopping_) return;
    caf::resumable* job = ready_.front();
    ready_.pop_front();
    ++running_;
    lock.unlock();
    slice.read_clock();
    slice.begin();
    const bool again = runner_.resume(job, slice);
    lock.lock();
    --running_;
    if (again) ready_.push_back(job);
  }
}

void pool::stop() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  has_work_.notify_all();
  for (auto& thread : std::exchange(threads_, {})) thread.join();
  for (auto* job : std::exchange(ready_, {})) runner_.discard(job);
}

}  // namespace comm::detail
