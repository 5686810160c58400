find_package(CLI11 REQUIRED)

# comm_app(NAME SOURCES...): the program comm-NAME, which uses libcomm as any application would.
function(comm_app name)
  add_executable(comm-${name} ${ARGN})
  target_include_directories(comm-${name} PRIVATE "${PROJECT_SOURCE_DIR}/apps")
  target_link_libraries(comm-${name} PRIVATE comm::comm CLI11::CLI11)
  comm_warnings(comm-${name})
endfunction()

comm_add_parts()
