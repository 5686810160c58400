#include "libcomm/launch/signals.hpp"

#include <cstring>

namespace comm::detail::launcher {

signal_inbox::signal_inbox() {
  sigset_t taken;
  ::sigemptyset(&taken);
  // With SIGPIPE, SIGXFSZ and SIGTTIN blocked, the write or read that would raise them fails instead.
  for (const int number :
       {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGPIPE, SIGXFSZ, SIGTTIN, SIGWINCH})
    ::sigaddset(&taken, number);
  struct sigaction hang_up {};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (const bool under_nohup = hang_up.sa_handler == SIG_IGN; !under_nohup) ::sigaddset(&taken, SIGHUP);
  inbox_ = checked_descriptor(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK), "receive signals");
  ::pthread_sigmask(SIG_BLOCK, &taken, &old_mask_);
  // An inherited SIG_IGN would discard the ranks' exit statuses.
  const struct sigaction by_default {};
  ::sigaction(SIGCHLD, &by_default, &old_child_action_);
}

signal_inbox::~signal_inbox() {
  while (next()) {
  }
  ::sigaction(SIGCHLD, &old_child_action_, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

std::optional<signalfd_siginfo> signal_inbox::next() noexcept {
  signalfd_siginfo info{};
  if (::read(inbox_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return info;
}

std::string describe_signal(int number) {
  return "signal " + std::to_string(number) + " (" + ::strsignal(number) + ")";
}

}  // namespace comm::detail::launcher
