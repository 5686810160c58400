target_sources(comm_core PRIVATE
  ../os/plugin.cpp
  bootstrap.cpp
  caller.cpp
  channel.cpp
  comm_run.cpp
  environment.cpp
  gathering.cpp
  invitation.cpp)
set_source_files_properties(../os/plugin.cpp TARGET_DIRECTORY comm_core PROPERTIES
  COMPILE_DEFINITIONS COMM_BUILD_PLUGIN_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
