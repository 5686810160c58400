#include "libcomm/launch/stdin_forwarder.hpp"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/launch/terminal.hpp"

namespace comm::detail::launcher {
namespace {

/// A terminal drops what follows this many bytes of an unfinished line.
constexpr std::size_t longest_line = 4095;

bool has_hung_up(int fd) {
  pollfd state{fd, 0, 0};
  return ::poll(&state, 1, 0) > 0;
}

bool reads_by_lines(int fd) {
  termios modes{};
  return ::tcgetattr(fd, &modes) == 0 && (modes.c_lflag & ICANON) != 0;
}

}  // namespace

descriptor stdin_forwarder::connect() {
  auto terminal = make_input_terminal();
  auto ends = terminal ? std::move(*terminal) : make_pipe();
  to_rank_ = std::move(ends.writer);
  ::fcntl(to_rank_.get(), F_SETFL, O_NONBLOCK);
  resize();
  listen();
  return std::move(ends.reader);
}

void stdin_forwarder::resize() const noexcept {
  copy_window_size(STDIN_FILENO, to_rank_.get());
}

void stdin_forwarder::on_ready(int fd, std::uint32_t /*events*/) {
  if (fd == STDIN_FILENO) return on_input();
  deliver();
}

void stdin_forwarder::listen() {
  loop_.descriptors.watch(STDIN_FILENO, EPOLLIN, *this);
}

void stdin_forwarder::on_input() {
  // Another reader of the terminal, such as a pager, may have taken the input.
  if (!wait_until_ready(STDIN_FILENO, POLLIN, deadline_in({}))) return;
  loop_.descriptors.unwatch(STDIN_FILENO);
  // Once rank 0 has ended, what is typed is for the shell.
  if (has_hung_up(to_rank_.get())) return to_rank_.reset();
  if (const int foreground = ::tcgetpgrp(STDIN_FILENO); foreground > 0 && foreground != ::getpgrp()) {
    // The launcher is in the background, so the input is not for it. Poll, as no event reports the return to the
    // foreground.
    return loop_.after(std::chrono::milliseconds{250}, [this] { listen(); });
  }
  pending_.resize(longest_line);
  const auto size = ::read(STDIN_FILENO, pending_.data(), pending_.size());
  if (size < 0 && errno == EAGAIN) return listen();
  // A terminal can be read again after Ctrl-D, unless it has hung up. A pipe ends only by being closed.
  if (size < 0 || (size == 0 && (has_hung_up(STDIN_FILENO) || ::isatty(to_rank_.get()) == 0))) return to_rank_.reset();
  pending_.resize(size);
  if (pending_.ends_with('\n'))
    line_typed_();
  else if (size == 0 || reads_by_lines(to_rank_.get()))
    pending_ += end_of_input;
  deliver();
}

void stdin_forwarder::deliver() {
  loop_.descriptors.unwatch(to_rank_.get());
  const auto size = ::write(to_rank_.get(), pending_.data(), pending_.size());
  if ((size < 0 && errno != EAGAIN) || has_hung_up(to_rank_.get())) return to_rank_.reset();
  pending_.erase(0, std::max<ssize_t>(size, 0));
  if (pending_.empty()) return listen();
  loop_.descriptors.watch(to_rank_.get(), EPOLLOUT, *this);
}

}  // namespace comm::detail::launcher
