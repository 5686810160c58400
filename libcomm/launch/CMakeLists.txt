if(NOT COMM_BUILD_TOOLS)
  return()
endif()
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

comm_public_library(comm_launch launch
  binding.cpp
  child_environment.cpp
  failure_log.cpp
  job_streams.cpp
  launch.cpp
  launch_server.cpp
  output_mux.cpp
  rank_process.cpp
  rank_starter.cpp
  rank_stopper.cpp
  signals.cpp
  spawn.cpp
  stdin_forwarder.cpp
  supervisor.cpp
  terminal.cpp)
target_link_libraries(comm_launch PUBLIC comm_core PRIVATE PkgConfig::hwloc)
comm_install_library(comm_launch launch)
