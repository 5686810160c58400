find_package(doctest REQUIRED)

# Tests gain nothing from the optimiser, and compile in half the time without it.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)

add_library(test_support STATIC support/process.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC comm_core)

# comm_test(NAME SOURCES ... LIBRARIES ...): a doctest program that CTest runs as one test.
function(comm_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(test-${name} ${arg_SOURCES})
  target_include_directories(test-${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(test-${name} PRIVATE COMM_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
  target_link_libraries(test-${name} PRIVATE test_main ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

comm_add_parts()
