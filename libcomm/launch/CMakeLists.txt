pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

comm_library(comm_launch STATIC
  binding.cpp
  keyboard.cpp
  launch.cpp
  poller.cpp
  rank_process.cpp
  reception.cpp
  relay.cpp
  signals.cpp
  spawn.cpp
  surroundings.cpp
  verdict.cpp)
target_link_libraries(comm_launch PUBLIC comm_core PRIVATE PkgConfig::hwloc)
