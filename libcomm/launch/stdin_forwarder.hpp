#pragma once

#include <string>

#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Copies terminal input to rank 0, whose background process group cannot read the terminal. Rank 0 inherits any other
/// kind of standard input directly.
class stdin_forwarder final : descriptor_listener {
public:
  explicit stdin_forwarder(event_loop& loop) : loop_{loop} {}

  /// Gives the pipe end that rank 0 reads.
  descriptor connect();

private:
  void on_ready(int fd, std::uint32_t events) override;
  void listen();
  void on_input();
  void deliver();

  event_loop& loop_;
  descriptor pipe_;
  std::string pending_;
};

}  // namespace comm::detail::launcher
