#pragma once

#include <string>

#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Copies terminal input to rank 0, whose background process group cannot read the terminal. Rank 0 inherits any other
/// kind of standard input directly.
class stdin_forwarder final : descriptor_listener {
public:
  /// `line_typed` is called when the terminal has echoed a newline.
  stdin_forwarder(event_loop& loop, std::function<void()> line_typed)
      : loop_{loop}, line_typed_{std::move(line_typed)} {}

  /// Gives the descriptor that rank 0 reads: a pseudo-terminal, or a pipe if there is none.
  descriptor connect();
  /// Passes on the terminal's new size.
  void resize() const noexcept;

private:
  void on_ready(int fd, std::uint32_t events) override;
  void listen();
  void on_input();
  void deliver();

  event_loop& loop_;
  std::function<void()> line_typed_;
  descriptor to_rank_;
  std::string pending_;
};

}  // namespace comm::detail::launcher
