# Programs written from the manuals of 0.1 and 0.2. Every later release must build and run them unchanged.
cmake_minimum_required(VERSION 3.22)
project(newcomer CXX)

if(LIBCOMM_URL)
  include(FetchContent)
  FetchContent_Declare(libcomm GIT_REPOSITORY "${LIBCOMM_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(libcomm)
else()
  find_package(libcomm 0.1 REQUIRED)
endif()

enable_testing()

foreach(program service stencil pipeline service_test inventory solver windows)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE comm::comm)
  target_compile_options(${program} PRIVATE -Wall -Wextra -Werror)
endforeach()

# PASS_REGULAR_EXPRESSION would ignore the exit status, so a shell checks both. ARGN goes to comm-run.
function(expect name status line)
  add_test(NAME ${name} COMMAND sh -c "out=$(\"$@\"); got=$?; echo \"$out\"; test \"$got $out\" = '${status} ${line}'" sh
                                $<TARGET_FILE:comm::comm-run> --timeout 120 ${ARGN})
endfunction()

set(service_line "service: 40 jobs answered, 4 refused, sum 19704")
set(inventory_line "inventory: 250 sold, 50 refused, 0 left")
set(windows_line "windows: 5000 windows, 4950 alarms, 0 late")
foreach(ranks 1 2 4)
  expect(service_${ranks} 0 "${service_line}" -n ${ranks} $<TARGET_FILE:service>)
  expect(stencil_${ranks} 0 "stencil: heat 47793063, peak 57143" -n ${ranks} $<TARGET_FILE:stencil>)
  expect(pipeline_${ranks} 0 "pipeline: 7 sensors, digest 27409" -n ${ranks} $<TARGET_FILE:pipeline>)
  expect(inventory_${ranks} 0 "${inventory_line}" -n ${ranks} $<TARGET_FILE:inventory>)
  expect(solver_${ranks} 0 "solver: converged, middle 820" -n ${ranks} $<TARGET_FILE:solver>)
  expect(windows_${ranks} 0 "${windows_line}" -n ${ranks} $<TARGET_FILE:windows>)
endforeach()
# comm-run passes on the status of the rank that was lost.
expect(service_kill 3 "${service_line}" --keep-going -n 4 $<TARGET_FILE:service> kill)
expect(inventory_kill 0 "${inventory_line}" --restart 1 -n 3 $<TARGET_FILE:inventory> kill)
expect(windows_kill 0 "${windows_line}" --restart 1 -n 3 $<TARGET_FILE:windows> kill)
expect(service_test 0 "service_test: 4 seeds, 48 deaths survived" -n 1 $<TARGET_FILE:service_test>)
