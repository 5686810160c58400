add_executable(cluster-rank rank.cpp skewed_clock.cpp)
target_link_libraries(cluster-rank PRIVATE comm)

# What the tests of this folder share.
add_library(cluster_test INTERFACE)
target_link_libraries(cluster_test INTERFACE test_support)
target_compile_definitions(cluster_test INTERFACE
  TWO_HOSTS="${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.sh" RANK_PROGRAM="$<TARGET_FILE:launch-rank>"
  CLUSTER_RANK="$<TARGET_FILE:cluster-rank>" HAVE_OFI=$<TARGET_EXISTS:comm-ofi> HAVE_PMIX=$<TARGET_EXISTS:comm-pmix>)
add_dependencies(cluster_test cluster-rank comm-hello comm-info comm-run comm-wordcount launch-rank)

comm_test(cluster SOURCES aborts.cpp cluster.cpp traces.cpp LIBRARIES cluster_test nlohmann_json::nlohmann_json)
comm_test(cluster-scale SOURCES scale.cpp LIBRARIES cluster_test)

add_executable(test-slurm slurm.cpp)
target_compile_definitions(test-slurm PRIVATE COMM_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
target_link_libraries(test-slurm PRIVATE test_main cluster_test)
add_test(NAME slurm COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/slurm.sh" "$<TARGET_FILE:test-slurm>")
set_tests_properties(slurm PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)

pkg_check_modules(openmpi IMPORTED_TARGET ompi-c)
if(openmpi_FOUND)
  add_executable(inside-mpi inside_mpi.cpp)
  target_compile_definitions(inside-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(inside-mpi PRIVATE comm PkgConfig::openmpi)
  target_compile_definitions(test-cluster PRIVATE INSIDE_MPI="$<TARGET_FILE:inside-mpi>")
  add_dependencies(test-cluster inside-mpi)
endif()
