// The shape of all work in the services that takes time: it takes a handler for its completion, and gives an
// `async_op` by which it can be cancelled.
#pragma once

#include <functional>

#include <comm/detail/bytes.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// Called at most once, perhaps before the call that was given it returns. A failure has no body.
using completion_handler = std::function<void(const status& outcome, bytes_view body)>;

/// Calling it cancels work that has not completed, whose handler is then never called. It may be empty.
using async_op = std::function<void()>;

inline void cancel(const async_op& work) {
  if (work) work();
}

}  // namespace comm::detail
