#pragma once

#include <string>

#include "libcomm/launch/poller.hpp"

namespace comm::detail::launcher {

/// Copies a terminal on standard input to rank 0, whose process group may not read it. Other input is inherited.
class keyboard {
public:
  explicit keyboard(poller& events) : events_{events} {}

  /// Gives the end that rank 0 reads.
  descriptor connect();

private:
  void listen();
  void on_typed();
  void deliver();

  poller& events_;
  descriptor pipe_;
  std::string typed_;
};

}  // namespace comm::detail::launcher
