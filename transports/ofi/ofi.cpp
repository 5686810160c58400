#include "transports/ofi/ofi.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "libcomm/os/handler_guard.hpp"
#include "libcomm/os/plugin.hpp"

namespace comm::detail {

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
  // Providers install signal handlers as they open, after the load of the plug-in.
  const handler_guard guard;
  return std::unique_ptr<driver>{open(wire_version, context)};
}

namespace {

driver_use default_use(const driver_situation& job) {
  if (!job.config.ofi_provider.empty()) return driver_use::yes;
  return job.spans_hosts && fabric_hardware_present() ? driver_use::if_it_starts : driver_use::no;
}

}  // namespace

driver_entry ofi_driver_entry() {
  return {.name = "ofi",
          .order = 40,
          .is_link = true,
          .has_memory = true,
          .crosses_hosts = true,
          .default_use = default_use,
          .make = make_ofi_driver};
}

}  // namespace comm::detail
