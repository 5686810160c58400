comm_test(cluster SOURCES cluster.cpp LIBRARIES test_support)
target_compile_definitions(test-cluster PRIVATE
  TWO_HOSTS="${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.sh" RANK_PROGRAM="$<TARGET_FILE:launch-rank>"
  HAVE_OFI=$<TARGET_EXISTS:comm-ofi> HAVE_PMIX=$<TARGET_EXISTS:comm-pmix>)
add_dependencies(test-cluster comm-hello comm-info comm-wordcount)

pkg_check_modules(openmpi IMPORTED_TARGET ompi-c)
if(openmpi_FOUND)
  add_executable(inside-mpi inside_mpi.cpp)
  target_compile_definitions(inside-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(inside-mpi PRIVATE comm PkgConfig::openmpi)
  target_compile_definitions(test-cluster PRIVATE INSIDE_MPI="$<TARGET_FILE:inside-mpi>")
  add_dependencies(test-cluster inside-mpi)
endif()
