add_executable(kills-rank rank.cpp)
target_link_libraries(kills-rank PRIVATE comm)

add_executable(soak-kills sandbox.cpp main.cpp)
target_compile_definitions(soak-kills PRIVATE COMM_RUN="$<TARGET_FILE:comm-run>" RANK_PROGRAM="$<TARGET_FILE:kills-rank>"
                                              HAVE_OFI=$<TARGET_EXISTS:comm-ofi>)
target_link_libraries(soak-kills PRIVATE test_soak)
add_dependencies(soak-kills comm-run kills-rank)
if(TARGET comm-ofi)
  add_dependencies(soak-kills comm-ofi)
endif()

add_test(NAME kills COMMAND soak-kills --seed 1 --seeds 16)
# Some kills come too late, but a run in which most do has shown nothing.
set_tests_properties(kills PROPERTIES TIMEOUT 600 FAIL_REGULAR_EXPRESSION " 1[2-6] too late to kill")
