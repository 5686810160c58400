#pragma once

#include "libcomm/telemetry/telemetry.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {

/// Records, while it lives, that the loop is running an actor's handlers or a callback.
class shown_turn {
public:
  /// `who` is an actor's id, or `stats_head::in_callback`.
  shown_turn(telemetry& view, std::uint64_t who) noexcept : view_{view}, who_{who} {
    view.head().running = who;
    if (view.trace() != nullptr) [[unlikely]]
      since_ = view.trace()->now();
  }
  shown_turn(const shown_turn&) = delete;
  shown_turn& operator=(const shown_turn&) = delete;
  ~shown_turn() {
    view_.head().running = 0;
    if (view_.trace() != nullptr) [[unlikely]]
      view_.trace()->ran(who_, since_);
  }

private:
  telemetry& view_;
  std::uint64_t who_;
  time_point since_;
};

}  // namespace comm::detail
