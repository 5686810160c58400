// The drivers of this build. To add one, make a folder in transports/ that defines
// `driver_entry NAME_driver_entry()` in this namespace, and calls `comm_driver(NAME target)` in its CMakeLists.txt.
#pragma once

#include <span>
#include <string_view>

#include "libcomm/driver.hpp"

namespace comm::detail {

enum class driver_use {
  no,
  if_it_starts,  ///< a failure to open is only a warning
  yes,
};

/// What decides whether a driver is opened by default.
struct driver_situation {
  const settings& config;
  bool spans_hosts;
};

/// What is known about a driver before it is opened.
struct driver_entry {
  std::string_view name;
  /// Drivers are opened in ascending order.
  int order;
  /// It is opened whatever COMM_TRANSPORTS says, and cannot be named there.
  bool always;
  bool is_link;
  bool has_memory;
  bool crosses_hosts;
  /// It serves only peers of the same user on the same host.
  bool needs_shared_memory;
  /// It is opened later if a job on one host meets a process that shared memory cannot serve.
  bool opens_on_demand;
  /// Applies while COMM_TRANSPORTS is empty.
  driver_use (*default_use)(const driver_situation&);
  std::unique_ptr<driver> (*make)(const driver_context&);
};

/// Sorted by `order`. The CMake target `comm_drivers` defines it.
std::span<const driver_entry> registered_drivers();

/// Null for a driver that is not registered, such as a simulated one.
inline const driver_entry* find_driver(std::string_view name) {
  for (const auto& each : registered_drivers())
    if (each.name == name) return &each;
  return nullptr;
}

}  // namespace comm::detail
