comm_link_test(lifetimes SOURCES endings.cpp matching.cpp references.cpp LIBRARIES test_pair)
comm_test(leftovers SOURCES drivers.cpp leftovers.cpp turns.cpp LIBRARIES test_pair comm_internals comm_cma comm_shm Boost::headers)
target_compile_definitions(test-leftovers PRIVATE EXITS_PROGRAM="$<TARGET_FILE:lifetimes-exits>")
add_executable(lifetimes-exits exits.cpp)
target_link_libraries(lifetimes-exits PRIVATE comm)
add_dependencies(test-leftovers lifetimes-exits)

add_executable(churn-rank churn_rank.cpp)
target_include_directories(churn-rank PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(churn-rank PRIVATE comm)

add_executable(soak-churn churn.cpp)
target_compile_definitions(soak-churn PRIVATE COMM_RUN="$<TARGET_FILE:comm-run>" RANK_PROGRAM="$<TARGET_FILE:churn-rank>")
target_link_libraries(soak-churn PRIVATE test_soak)
add_dependencies(soak-churn comm-run churn-rank)

# CPU time is for the soak alone to judge: beside other suites it says nothing.
add_test(NAME churn COMMAND soak-churn --seed 1 --seeds 2)
set_tests_properties(churn PROPERTIES TIMEOUT 600 ENVIRONMENT LIBCOMM_TEST_IGNORE_CPU=1)
