#include "actors/services/signal_trap.hpp"

#include <sys/eventfd.h>

#include <atomic>

namespace comm::detail {
namespace {

constexpr std::array trapped{SIGINT, SIGTERM};

// Signals belong to the process, and a handler can reach nothing but globals.
std::atomic<int> trapping_process{0};
std::atomic<int> unrung_bell{-1};

void on_signal(int number) {
  const int saved = errno;
  const int bell = ::getpid() == trapping_process ? unrung_bell.exchange(-1) : -1;
  if (bell < 0) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    ::_exit(128 + number);  // the first process of a container outlives its own signals
  }
  ::eventfd_write(bell, 1);
  errno = saved;
}

}  // namespace

signal_trap::signal_trap() : bell_{checked_descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")} {
  if (trapping_process.exchange(::getpid()) == ::getpid())
    throw error{errc::already_exists, "another job in this process stops on signals already"};
  unrung_bell = bell_.get();
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  for (std::size_t i = 0; i < trapped.size(); ++i) ::sigaction(trapped[i], &action, &former_[i]);
}

signal_trap::~signal_trap() {
  for (std::size_t i = 0; i < trapped.size(); ++i) ::sigaction(trapped[i], &former_[i], nullptr);
  unrung_bell = -1;
  trapping_process = 0;
}

}  // namespace comm::detail
