if(NOT COMM_BUILD_TOOLS)
  return()
endif()
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

comm_public_library(comm_launch launch
  binding.cpp
  keyboard.cpp
  launch.cpp
  rank_process.cpp
  reception.cpp
  relay.cpp
  signals.cpp
  spawn.cpp
  surroundings.cpp
  verdict.cpp)
target_link_libraries(comm_launch PUBLIC comm_core PRIVATE PkgConfig::hwloc)
comm_install_library(comm_launch launch)
