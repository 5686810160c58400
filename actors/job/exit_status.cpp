#include "actors/job/exit_status.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>

namespace comm::detail {
namespace {

constinit std::atomic<bool> has_failed{false};

void replace_success(int status, void* /*unused*/) {
  if (status != 0 || !has_failed) return;
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(1);
}

/// Before any global is made, so that the handler runs after their destructors, among which may be a job's.
[[gnu::constructor(101)]] void register_handler() {
  ::on_exit(replace_success, nullptr);
}

}  // namespace

void fail_exit_status() noexcept {
  has_failed = true;
}

}  // namespace comm::detail
