find_package(PNG REQUIRED)

add_library(collective_trials STATIC trials.cpp)
target_compile_options(collective_trials PRIVATE -O1)
target_link_libraries(collective_trials PUBLIC test_ranks)

comm_test(collectives SOURCES reference.cpp segment.cpp LIBRARIES collective_trials)
comm_test(collectives-sim SOURCES hosts.cpp plans.cpp LIBRARIES collective_trials comm_internals)
comm_link_test(collectives-links SOURCES actors.cpp links.cpp quiesce.cpp LIBRARIES collective_trials)
comm_test(collectives-programs SOURCES programs.cpp LIBRARIES test_support PNG::PNG)
add_dependencies(test-collectives-programs comm-run comm-heat comm-bench)

# Each of its calls is refused by the compiler; the test reads the messages.
comm_test(data-types SOURCES data_types.cpp LIBRARIES test_support comm)
target_compile_definitions(test-data-types PRIVATE COMPILER="${CMAKE_CXX_COMPILER}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
