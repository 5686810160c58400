comm_library(comm_ofi_loader STATIC ofi.cpp)
target_link_libraries(comm_ofi_loader PUBLIC comm_core)
comm_driver(ofi comm_ofi_loader)

option(COMM_WITH_OFI "Build the libfabric plug-in if libfabric is found" ON)
if(NOT COMM_WITH_OFI)
  return()
endif()
pkg_check_modules(fabric IMPORTED_TARGET GLOBAL libfabric>=1.11)
if(NOT fabric_FOUND)
  message(STATUS "libfabric was not found, so the ofi transport is left out")
  return()
endif()

comm_library(comm_ofi_driver STATIC
  device.cpp
  exposures.cpp
  fabric.cpp
  fabric_driver.cpp
  fabric_endpoint.cpp
  fragments.cpp
  frame_cipher.cpp
  frames.cpp
  mapping_monitor.cpp
  providers.cpp
  registration_cache.cpp
  sessions.cpp
  sessions_opening.cpp
  transfers.cpp
  transfers_cancelling.cpp)
target_link_libraries(comm_ofi_driver PUBLIC comm_tcp Boost::headers PkgConfig::fabric)

comm_library(comm-ofi MODULE plugin.cpp)
target_link_libraries(comm-ofi PRIVATE comm_ofi_driver)
target_link_options(comm-ofi PRIVATE LINKER:--exclude-libs,ALL)
comm_install_plugin(comm-ofi)
add_dependencies(comm_ofi_loader comm-ofi)
