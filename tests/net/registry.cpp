// The list of drivers, against the drivers themselves and the settings.
#include <doctest/doctest.h>

#include "libcomm/driver_registry.hpp"
#include "tests/net/memory_rig.hpp"
#include "transports/ofi/ofi.hpp"

using namespace comm;
using namespace comm::test;

namespace {

/// The drivers that are opened by default, with a question mark if a failure is only a warning.
std::string defaults(const driver_situation& job) {
  std::string names;
  for (const driver_entry& each : registered_drivers())
    if (const driver_use use = each.default_use(job); use != driver_use::no)
      names += std::string{each.name} + (use == driver_use::yes ? " " : "? ");
  return names;
}

}  // namespace

TEST_CASE("the default drivers follow from the job's hosts and the provider") {
  CHECK(defaults({{}, false}) == "self shm cma ");
  CHECK(defaults({{}, true}) == (fabric_hardware_present() ? "self shm cma tcp ofi? " : "self shm cma tcp "));
  CHECK(defaults({{.ofi_provider = "tcp"}, false}) == "self shm cma ofi ");
}

TEST_CASE("the settings accept the name of each driver that is not always open") {
  for (const driver_entry& each : registered_drivers()) {
    CAPTURE(each.name);
    const status outcome = settings{.transports = {std::string{each.name}}}.validate();
    CHECK(outcome.ok() != each.always);
    if (each.always) CHECK(outcome.message().find("shm and tcp") != std::string::npos);
  }
}

TEST_CASE("each entry describes the driver that it makes") {
  for (const driver_entry& each : registered_drivers()) {
    if (each.name == "ofi" && !HAS_OFI_PLUGIN) continue;
    CAPTURE(each.name);
    node own{unencrypted({.make = each.make})};
    CHECK(own.tested().describe().name == each.name);
    CHECK((own.tested().as_link() != nullptr) == each.is_link);
    CHECK((own.tested().as_remote_memory() != nullptr) == each.has_memory);
  }
}
