#include "libcomm/launch/stdin_forwarder.hpp"

#include <fcntl.h>
#include <poll.h>

#include <climits>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/launch/spawn.hpp"

namespace comm::detail::launcher {

descriptor stdin_forwarder::connect() {
  auto ends = make_pipe();
  pipe_ = std::move(ends.writer);
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  listen();
  return std::move(ends.reader);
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
  if (!wait_for(STDIN_FILENO, POLLIN, deadline_in({}))) return;
  loop_.descriptors.unwatch(STDIN_FILENO);
  if (const int foreground = ::tcgetpgrp(STDIN_FILENO); foreground > 0 && foreground != ::getpgrp()) {
    // The launcher is in the background, so the input is not for it. Poll, as no event reports the return to the
    // foreground.
    return loop_.after(std::chrono::milliseconds{250}, [this] { listen(); });
  }
  pending_.resize(PIPE_BUF);
  const auto size = ::read(STDIN_FILENO, pending_.data(), pending_.size());
  if (size < 0 && errno == EAGAIN) return listen();
  if (size <= 0) return pipe_.reset();
  pending_.resize(size);
  deliver();
}

// A pipe write of up to PIPE_BUF bytes is atomic, so there are no partial writes.
void stdin_forwarder::deliver() {
  loop_.descriptors.unwatch(pipe_.get());
  if (::write(pipe_.get(), pending_.data(), pending_.size()) >= 0) return listen();
  if (errno == EAGAIN) return loop_.descriptors.watch(pipe_.get(), EPOLLOUT, *this);
  pipe_.reset();
}

}  // namespace comm::detail::launcher
