function(launch_rank name)
  add_executable(${name} mock_yama.cpp rank.cpp)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE comm_core ${ARGN})
endfunction()

launch_rank(launch-rank)

add_library(comm-probe MODULE probe_plugin.cpp)
set_target_properties(comm-probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

comm_test(launch SOURCES comm_run_test.cpp exit_order_test.cpp output_test.cpp restart_test.cpp terminal_test.cpp
  LIBRARIES test_support comm_launch)
comm_test(bootstrap SOURCES bootstrap_test.cpp late_join_test.cpp ptracer_test.cpp rendezvous_test.cpp
  LIBRARIES test_support)
add_executable(launch-member member.cpp)
target_include_directories(launch-member PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(launch-member PRIVATE comm_core)
foreach(test test-launch test-bootstrap)
  target_compile_definitions(${test} PRIVATE RANK_PROGRAM="$<TARGET_FILE:launch-rank>"
                                             MEMBER_PROGRAM="$<TARGET_FILE:launch-member>")
  add_dependencies(${test} launch-member launch-rank comm-run)
endforeach()
target_compile_definitions(test-bootstrap PRIVATE PROBE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
                                                  HAVE_PMIX=$<TARGET_EXISTS:comm-pmix>)
add_dependencies(test-bootstrap comm-probe)

pkg_check_modules(openmpi IMPORTED_TARGET ompi-c)
if(openmpi_FOUND)
  launch_rank(launch-mpi-rank PkgConfig::openmpi)
  target_compile_definitions(launch-mpi-rank PRIVATE WITH_MPI OMPI_SKIP_MPICXX)
  target_compile_definitions(test-bootstrap PRIVATE MPI_RANK_PROGRAM="$<TARGET_FILE:launch-mpi-rank>")
  add_dependencies(test-bootstrap launch-mpi-rank)
endif()
