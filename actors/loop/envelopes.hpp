#pragma once

#include <memory>

#include "libcomm/address.hpp"

namespace comm::detail {

/// An operation of one of a loop's actors, with its arguments.
class queued_call {
public:
  queued_call() = default;
  queued_call(const queued_call&) = delete;
  queued_call& operator=(const queued_call&) = delete;
  virtual ~queued_call() = default;

  virtual void run() noexcept = 0;
};

struct call_message {
  std::shared_ptr<queued_call> call;
};

}  // namespace comm::detail
