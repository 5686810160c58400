find_package(doctest REQUIRED)

# Tests gain nothing from the optimiser, and compile in half the time without it.
add_compile_options(-O0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)

add_library(test_support STATIC support/process.cpp)
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC comm_core)

find_package(CLI11 REQUIRED)
add_library(test_soak STATIC support/soak.cpp)
target_link_libraries(test_soak PUBLIC test_support PRIVATE CLI11::CLI11)

add_library(test_ranks STATIC support/ranks.cpp)
target_compile_definitions(test_ranks PRIVATE COMM_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
target_compile_options(test_ranks PRIVATE -O1)
target_link_libraries(test_ranks PUBLIC test_support comm doctest::doctest)
add_dependencies(test_ranks comm-run)

if(CAF_VERSION VERSION_LESS 0.18)
  add_library(caf_ordering OBJECT EXCLUDE_FROM_ALL support/caf17_ordering.cpp)
  target_link_libraries(caf_ordering PRIVATE CAF::core)
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
    # Into every program that uses libcomm, the tools and demos too.
    target_link_libraries(comm INTERFACE $<BUILD_INTERFACE:$<TARGET_OBJECTS:caf_ordering>>)
  endif()
endif()

# comm_test(NAME SOURCES ... LIBRARIES ...): a doctest program that CTest runs as one test.
function(comm_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(test-${name} ${arg_SOURCES})
  target_include_directories(test-${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(test-${name} PRIVATE COMM_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
  target_link_libraries(test-${name} PRIVATE test_main ${arg_LIBRARIES})
  comm_compile_together(test-${name})
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# comm_link_test(NAME SOURCES ... LIBRARIES ...): a program that CTest runs over every link, with the direct path and
# without.
function(comm_link_test name)
  comm_test(${name} ${ARGN})
  target_link_libraries(test-${name} PRIVATE test_ranks)
  set(variants shm+cma/mailbox shm/direct tcp/direct tcp/mailbox)
  if(TARGET comm-ofi)
    list(APPEND variants ofi/direct)
  endif()
  foreach(variant IN LISTS variants)
    string(REGEX REPLACE "/.*" "" transports "${variant}")
    string(REPLACE "+" "," transports "${transports}")
    set(environment COMM_TRANSPORTS=${transports} COMM_INTERFACES=lo)
    if(variant MATCHES "mailbox")
      list(APPEND environment COMM_DIRECT=off)
    endif()
    if(variant MATCHES "ofi")
      list(APPEND environment COMM_OFI_PROVIDER=tcp)
    endif()
    add_test(NAME ${name}/${variant} COMMAND test-${name})
    set_tests_properties(${name}/${variant} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# comm_misfits(NAME TEST): misfits.cpp is refused by the compiler, and TEST reads the messages. Its MISFIT_COMMAND names a
# file that has the compiler's command, with one argument in each line.
function(comm_misfits name test)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL misfits.cpp)
  target_link_libraries(${name} PRIVATE comm)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set(command "${CMAKE_CURRENT_BINARY_DIR}/misfit_command")
  file(GENERATE OUTPUT "${command}" CONTENT "${CMAKE_CXX_COMPILER}
-std=c++20
-fsyntax-only
-I$<JOIN:$<TARGET_PROPERTY:${name},INCLUDE_DIRECTORIES>,
-I>
${CMAKE_CURRENT_SOURCE_DIR}/misfits.cpp
")
  target_compile_definitions(test-${test} PRIVATE MISFIT_COMMAND="${command}")
endfunction()

# Without a plug-in its cases drop out of many suites, which must not pass unnoticed.
foreach(plugin ofi pmix)
  string(TOUPPER COMM_WITH_${plugin} wish)
  if(${wish} AND NOT TARGET comm-${plugin})
    add_test(NAME ${plugin}-plug-in COMMAND sh -c "echo 'its library was not found: install it, or pass -D${wish}=OFF'; false")
  elseif(NOT ${wish})
    add_test(NAME ${plugin}-plug-in COMMAND "${CMAKE_COMMAND}" -E echo "skipped: all cases of ${plugin}, as ${wish} is off")
    set_tests_properties(${plugin}-plug-in PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
endforeach()

comm_add_parts()
