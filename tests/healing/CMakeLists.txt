add_executable(healing-rank rank.cpp)
target_link_libraries(healing-rank PRIVATE comm)

add_library(healing_job STATIC healing_job.cpp)
target_compile_definitions(healing_job PUBLIC COMM_RUN="$<TARGET_FILE:comm-run>"
                                              RANK_PROGRAM="$<TARGET_FILE:healing-rank>")
target_link_libraries(healing_job PUBLIC test_support)
add_dependencies(healing_job comm-run healing-rank)

comm_test(healing SOURCES simulated.cpp LIBRARIES comm test_support)
comm_test(restarts SOURCES processes.cpp LIBRARIES healing_job)

add_executable(soak-healing seeds.cpp)
target_link_libraries(soak-healing PRIVATE comm_internals test_soak)
add_test(NAME healing-seeds COMMAND soak-healing --seed 1 --seeds 300)

add_executable(soak-restarts kills.cpp)
target_link_libraries(soak-restarts PRIVATE healing_job test_soak)
add_test(NAME restart-kills COMMAND soak-restarts --seed 1 --seeds 4)
