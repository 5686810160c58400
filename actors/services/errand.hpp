// The shape of all work in the services that takes time.
#pragma once

#include <functional>

#include <comm/detail/bytes.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// Called at most once, perhaps before the call that was given it returns. A failure has no body.
using answer = std::function<void(const status& outcome, bytes_view body)>;

/// Gives up work that has not been answered, which then never is. It may be empty.
using undo = std::function<void()>;

inline void call_off(const undo& work) {
  if (work) work();
}

}  // namespace comm::detail
