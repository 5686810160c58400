#include "libcomm/driver_registry.hpp"

#include <algorithm>

// CMake generates this from the calls of comm_driver(). Naming each entry keeps a static link from dropping it.
#include "driver_list.hpp"

namespace comm::detail {

std::span<const driver_entry> registered_drivers() {
  static const auto sorted = [] {
    auto entries = listed_drivers();
    std::ranges::sort(entries, {}, [](const driver_entry& each) { return std::pair{each.order, each.name}; });
    return entries;
  }();
  return sorted;
}

}  // namespace comm::detail
