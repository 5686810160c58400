// CAF wants every message type copyable and numbered in advance. These two carry libcomm's own, which are neither.
#pragma once

#include <functional>
#include <memory>

#include <comm/status.hpp>

namespace comm::detail {

/// One typed message for one of a loop's actors.
class letter {
public:
  letter() = default;
  letter(const letter&) = delete;
  letter& operator=(const letter&) = delete;
  virtual ~letter() = default;

  /// Gives the message to the actor's handler for its type.
  virtual void deliver() noexcept = 0;
  /// The actor has exited. Whoever waits for the message's effect gets `reason`.
  virtual void bounce(const status& reason) noexcept = 0;
};

struct envelope {
  std::shared_ptr<letter> content;
};

/// Work that an actor has put off for itself, or whose destruction is the signal.
struct deferred_action {
  std::shared_ptr<std::function<void()>> action;
};

}  // namespace comm::detail
