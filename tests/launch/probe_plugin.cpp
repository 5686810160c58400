// A plug-in that takes over a signal as it loads, as libraries under libfabric do.
#include <csignal>

namespace {

void on_signal(int /*number*/) {}

const bool installed = std::signal(SIGUSR2, on_signal) != SIG_ERR;

}  // namespace

extern "C" bool comm_probe_installed_handler() {
  return installed;
}
