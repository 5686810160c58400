#include "libcomm/launch/job_streams.hpp"

#include <fcntl.h>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/launch/child_environment.hpp"

namespace comm::detail::launcher {
namespace {

/// How long to wait for output after the ranks end, from a wrapper's filter or to a slow reader after an interruption.
constexpr std::chrono::milliseconds drain_timeout{250};

}  // namespace

job_streams::job_streams(event_loop& loop, const std::function<void(const std::string& stream, int number)>& broken)
    : loop_{loop},
      output_{loop, STDOUT_FILENO, [broken](int number) { broken("output", number); }},
      no_input_{checked_descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null")} {
  if (!output_streams_coincide())
    separate_errors_.emplace(loop, STDERR_FILENO, [broken](int number) { broken("error", number); });
}

int job_streams::input_for(int rank) {
  if (rank != 0) return no_input_.get();
  if (!terminal_input_ && ::isatty(STDIN_FILENO) != 0) terminal_input_ = stdin_.connect();
  return terminal_input_ ? terminal_input_.get() : STDIN_FILENO;
}

job_streams::outputs job_streams::add_outputs() {
  return {output_.add_source(), separate_errors_ ? separate_errors_->add_source() : descriptor{}};
}

void job_streams::resize() {
  stdin_.resize();
  output_.resize();
  errors().resize();
}

void job_streams::on_line_typed() {
  output_.newline_echoed();
  errors().newline_echoed();
}

void job_streams::drain() {
  wait_briefly([this] { return !output_.listening() && !errors().listening(); });
  output_.stop_listening();
  errors().stop_listening();
  flush();
}

void job_streams::flush() {
  const auto flushed = [this] { return output_.flushed() && errors().flushed(); };
  while (!flushed() && !hurried_) loop_.run_once();
  wait_briefly(flushed);
}

void job_streams::wait_briefly(const std::function<bool()>& done) {
  const auto end = deadline_in(drain_timeout);
  loop_.after(drain_timeout, [] {});
  while (!done() && milliseconds_until(end) != 0) loop_.run_once();
}

}  // namespace comm::detail::launcher
