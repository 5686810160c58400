#pragma once

#include <optional>

#include "libcomm/launch/output_mux.hpp"
#include "libcomm/launch/stdin_forwarder.hpp"

namespace comm::detail::launcher {

/// Connects the ranks to the launcher's three standard streams.
class job_streams {
public:
  /// What one process writes to. `errors` is empty if both streams lead to the same place.
  struct outputs {
    descriptor output;
    descriptor errors;
  };

  /// `broken` is called with "output" or "error", and the errno, if that stream cannot be written.
  job_streams(event_loop& loop, const std::function<void(const std::string& stream, int number)>& broken);

  /// The standard input of a process of that rank.
  int input_for(int rank);
  /// No further process starts as rank 0. Once the last one has ended, what is typed is left for the shell.
  void release_input() noexcept { terminal_input_.reset(); }
  outputs add_outputs();

  void print_line(std::string_view line) { errors().print_line(line); }
  /// Passes on the terminal's new size.
  void resize();

  /// Stops waiting indefinitely for a reader that does not take the output.
  void hurry() noexcept { hurried_ = true; }
  /// Writes what the ranks have left behind, and closes their pipes. It runs the loop, as does `flush`.
  void drain();
  void flush();

private:
  output_mux& errors() { return separate_errors_ ? *separate_errors_ : output_; }
  void on_line_typed();
  void wait_briefly(const std::function<bool()>& done);

  event_loop& loop_;
  output_mux output_;
  std::optional<output_mux> separate_errors_;
  stdin_forwarder stdin_{loop_, [this] { on_line_typed(); }};
  descriptor no_input_;
  descriptor terminal_input_;
  bool hurried_ = false;
};

}  // namespace comm::detail::launcher
