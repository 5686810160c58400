#include "libcomm/launch/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <cstdlib>

namespace comm::detail::launcher {
namespace {

struct pseudo_terminal {
  descriptor master;
  descriptor slave;
};

std::optional<pseudo_terminal> open_terminal(int access, void (*adjust)(termios&)) {
  descriptor master{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  const char* name = master && ::unlockpt(master.get()) == 0 ? ::ptsname(master.get()) : nullptr;
  descriptor slave{name != nullptr ? ::open(name, access | O_NOCTTY | O_CLOEXEC) : -1};
  termios modes{};
  if (!slave || ::tcgetattr(slave.get(), &modes) != 0) return std::nullopt;
  adjust(modes);
  if (::tcsetattr(slave.get(), TCSANOW, &modes) != 0) return std::nullopt;
  return pseudo_terminal{std::move(master), std::move(slave)};
}

void pass_output(termios& modes) {
  modes.c_oflag = 0;
}

void pass_lines(termios& modes) {
  modes.c_iflag = 0;
  modes.c_lflag = ICANON;
  std::ranges::fill(modes.c_cc, _POSIX_VDISABLE);
  modes.c_cc[VEOF] = end_of_input;
  modes.c_cc[VMIN] = 1;
}

}  // namespace

std::optional<pipe_ends> make_output_terminal() {
  auto made = open_terminal(O_WRONLY, pass_output);
  if (!made) return std::nullopt;
  return pipe_ends{.reader = std::move(made->master), .writer = std::move(made->slave)};
}

std::optional<pipe_ends> make_input_terminal() {
  auto made = open_terminal(O_RDONLY, pass_lines);
  if (!made) return std::nullopt;
  return pipe_ends{.reader = std::move(made->slave), .writer = std::move(made->master)};
}

void copy_window_size(int from, int to) noexcept {
  if (winsize size{}; ::ioctl(from, TIOCGWINSZ, &size) == 0) ::ioctl(to, TIOCSWINSZ, &size);
}

}  // namespace comm::detail::launcher
