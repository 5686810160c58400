# All that depends on CAF's version is in one folder under caf/.
include(CommCafInterface)
comm_choose_caf_interface(caf_interface)
set(compat caf/${caf_interface})

# A folder includes only those before it. The lint reads this list and checks that.
set(layers caf runtime transport mail endpoint worker collective membership services shards job pipeline simulation)

list(TRANSFORM layers APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns} "${compat}/*.cpp")

comm_public_library(comm comm ${sources})
target_include_directories(comm
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
         "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${compat}/include>"
  PRIVATE "${compat}/internal")
target_link_libraries(comm PUBLIC comm_core CAF::core PRIVATE comm_drivers comm_mq comm_sim Boost::headers)
if(COMM_SHARED)
  # It has a handler that runs at exit.
  target_link_options(comm PRIVATE LINKER:-z,nodelete)
endif()
target_precompile_headers(comm PRIVATE <caf/all.hpp> <comm/actors.hpp> runtime/loop_actor.hpp)
comm_install_library(comm comm include ${compat}/include)

# For the tests that reach inside.
add_library(comm_internals INTERFACE)
target_include_directories(comm_internals INTERFACE "${PROJECT_SOURCE_DIR}" "${compat}/internal")
target_link_libraries(comm_internals INTERFACE comm comm_sim comm_self)
