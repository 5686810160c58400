#pragma once

#include <functional>
#include <memory>

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Calls a function when an actor ends, unless the watch is destroyed first. CAF's own attachables can only be removed
/// by a search, so all the watches of one actor share one. A watch does not keep the actor alive. Any thread.
class exit_watch {
public:
  using handler = std::function<void(const caf::error& reason)>;

  exit_watch() noexcept = default;
  /// `on_exit` runs on the thread that ends the actor, or at once if it has ended. It may still be running when the
  /// watch is destroyed on another thread, so it should only send a message.
  exit_watch(caf::abstract_actor& actor, handler on_exit);
  exit_watch(exit_watch&& other) noexcept = default;
  exit_watch& operator=(exit_watch&& other) noexcept;
  ~exit_watch();

  /// The watches of one actor.
  struct list;

private:
  std::shared_ptr<list> list_;
  std::uint64_t number_ = 0;
};

}  // namespace comm::detail
