#include "libcomm/bootstrap/orderly_abort.hpp"

#include <csignal>
#include <thread>

namespace comm::detail {

void orderly_abort::shared_state::kill_job() {
  const std::lock_guard lock{mutex};
  if (!std::exchange(is_over, true)) calls.kill_job();
}

orderly_abort::orderly_abort(std::chrono::nanoseconds limit, launcher_calls calls) : end_{deadline_in(limit)} {
  state_->calls = std::move(calls);
  // The thread inherits this mask, and must not take the program's signals.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread{[state = state_, end = end_] {
      std::this_thread::sleep_until(end);
      state->kill_job();
    }}.detach();
  } catch (const std::system_error&) {
    state_->kill_job();
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

orderly_abort::~orderly_abort() {
  // A forked child has a copy of this object, but is not the rank.
  if (::getpid() != owner_) return;
  const std::lock_guard lock{state_->mutex};
  if (std::exchange(state_->is_over, true)) return;
  try {
    state_->calls.barrier(end_);
  } catch (const std::exception&) {
    state_->calls.kill_job();
  }
}

}  // namespace comm::detail
