find_package(Python3 QUIET)
pkg_check_modules(openmpi IMPORTED_TARGET ompi-c)
if(NOT Python3_FOUND OR NOT openmpi_FOUND)
  add_test(NAME manual COMMAND "${CMAKE_COMMAND}" -E echo "skipped: built without Python or Open MPI")
  set_tests_properties(manual PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

set(script "${CMAKE_CURRENT_SOURCE_DIR}/manual.py")
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} "${script}")
execute_process(COMMAND "${Python3_EXECUTABLE}" "${script}" extract "${CMAKE_CURRENT_BINARY_DIR}"
                OUTPUT_VARIABLE programs COMMAND_ERROR_IS_FATAL ANY)

# Generated from the pages, so not for the linter.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
add_library(manual-fragments OBJECT "${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp")
target_include_directories(manual-fragments PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(manual-fragments PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(manual-fragments PRIVATE comm::comm PkgConfig::openmpi)

foreach(program IN LISTS programs)
  add_executable(manual-${program} "${CMAKE_CURRENT_BINARY_DIR}/${program}.cpp")
  target_link_libraries(manual-${program} PRIVATE comm::comm)
  set_target_properties(manual-${program} PROPERTIES OUTPUT_NAME ${program}
                                                     RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()

add_test(NAME manual COMMAND "${Python3_EXECUTABLE}" "${script}" run "${CMAKE_CURRENT_BINARY_DIR}"
                             "${PROJECT_BINARY_DIR}/bin")
