# comm-bench's tests on other libraries. Only `./dev bench` builds them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/peers")
add_custom_target(bench-peers)

function(bench_peer name library)
  add_executable(peer-${name} EXCLUDE_FROM_ALL ${name}.cpp ../plan.cpp)
  target_include_directories(peer-${name} PRIVATE "${PROJECT_SOURCE_DIR}/apps")
  target_link_libraries(peer-${name} PRIVATE ${library} bench_json comm::comm)
  comm_warnings(peer-${name})
  add_dependencies(bench-peers peer-${name})
endfunction()

pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
if(openmpi_FOUND)
  bench_peer(mpi PkgConfig::openmpi)
  target_sources(peer-mpi PRIVATE ../programs.cpp)
  target_compile_definitions(peer-mpi PRIVATE OMPI_SKIP_MPICXX)
endif()

find_library(CAF_IO_LIBRARY caf_io)
if(CAF_IO_LIBRARY AND CAF_VERSION VERSION_LESS 0.18)
  bench_peer(middleman "${CAF_IO_LIBRARY}")
endif()
