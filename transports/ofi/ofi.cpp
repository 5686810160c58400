#include "transports/ofi/ofi.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <mutex>

#include "libcomm/os/plugin.hpp"

namespace comm::detail {
namespace {

/// Providers install signal handlers as they open, after the load of the plug-in.
class kept_handlers {
public:
  kept_handlers() {
    for (auto& [number, action] : actions_) ::sigaction(number, nullptr, &action);
  }
  kept_handlers(const kept_handlers&) = delete;
  kept_handlers& operator=(const kept_handlers&) = delete;
  ~kept_handlers() {
    for (const auto& [number, action] : actions_) ::sigaction(number, &action, nullptr);
  }

private:
  struct entry {
    int number;
    struct sigaction action {};
  };

  std::array<entry, 7> actions_{{{SIGINT}, {SIGILL}, {SIGABRT}, {SIGBUS}, {SIGSEGV}, {SIGPIPE}, {SIGTERM}}};
};

}  // namespace

bool fabric_hardware_present() {
  return std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"}, [](const char* devices) {
    std::error_code absent;
    return !std::filesystem::is_empty(devices, absent) && !absent;
  });
}

std::unique_ptr<driver> make_ofi_driver(const driver_context& context) {
  // A second thread must not save the handlers that the first is about to remove.
  static std::mutex opening;
  const std::lock_guard lock{opening};
  auto* open = reinterpret_cast<decltype(&comm_open_ofi)>(plugin_symbol("ofi", "comm_open_ofi"));
  const kept_handlers kept;
  return std::unique_ptr<driver>{open(wire_version, context)};
}

}  // namespace comm::detail
