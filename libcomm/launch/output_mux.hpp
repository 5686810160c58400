// Merges the ranks' output into one of the launcher's streams, without splitting lines or changing a byte.
#pragma once

#include <list>
#include <string>

#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Buffers each source's unfinished line. If a line is too long to buffer, its source becomes the line owner: it
/// streams through while the other sources wait. A slow reader blocks the ranks on their pipes, never the launcher.
///
/// If the target is a terminal, each source is one too, and an unfinished line such as a prompt shows after a moment.
/// It gains a newline if another source writes before it is finished.
class output_mux final : descriptor_listener {
public:
  /// `broken` is called once, with the errno, if `target` cannot be written. The ranks' pipes are closed then.
  output_mux(event_loop& loop, int target, std::function<void(int)> broken);

  /// Gives the descriptor that a rank writes to.
  descriptor add_source();
  /// Queues a message from the launcher itself.
  void print_line(std::string_view line);
  /// Passes on the terminal's new size.
  void resize() const noexcept;
  /// Notes that typing has moved the terminal's cursor to a new line.
  void newline_echoed() noexcept;
  /// Reads what the pipes hold now and closes them, even if a rank's child still has them open.
  void stop_listening();

  [[nodiscard]] bool listening() const noexcept { return !sources_.empty(); }
  [[nodiscard]] bool flushed() const noexcept { return written_ == queue_.size(); }

private:
  struct source {
    descriptor pipe;
    std::string held;
    /// How much of `held` is whole lines.
    std::size_t whole = 0;
    bool paused = false;
    /// How often the prompt timer has found the same unfinished line in `held`.
    int ticks_held = 0;
  };

  void on_ready(int fd, std::uint32_t events) override;
  void listen_to(source& from);
  std::size_t read_from(source& from, std::size_t limit);
  void close(source& from);
  void forward(source& from);
  void forward_all();
  void start_owner_timer();
  void start_prompt_timer();
  void show_prompts();
  void enqueue_from(source& from, std::size_t size);
  void enqueue(std::string_view text);
  void end_line();
  void flush();
  void fail(int number);

  event_loop& loop_;
  int target_;
  bool target_can_block_;
  bool on_terminal_;
  std::function<void(int)> broken_;
  bool failed_ = false;
  std::list<source> sources_;
  /// The source whose line is partly written.
  source* line_owner_ = nullptr;
  bool owner_progressed_ = false;
  bool owner_timer_set_ = false;
  /// On a terminal, the source that wrote last.
  const source* last_writer_ = nullptr;
  bool prompt_timer_set_ = false;
  bool lines_since_tick_ = false;
  /// Set when a source is paused, closed or waiting for the line owner.
  bool needs_rescan_ = false;
  std::string own_lines_;
  std::string queue_;
  std::size_t written_ = 0;
  bool mid_line_ = false;
};

}  // namespace comm::detail::launcher
