comm_test(streams SOURCES checkpoints.cpp event_time.cpp fusion.cpp leases.cpp sources.cpp LIBRARIES comm test_support)
target_compile_definitions(test-streams PRIVATE STORED_SAMPLES="${PROJECT_SOURCE_DIR}/tests/stored")

add_executable(soak-streams model.cpp seeds.cpp)
target_link_libraries(soak-streams PRIVATE comm_internals test_soak)
add_test(NAME stream-seeds COMMAND soak-streams --seed 1 --seeds 400)
# Its thousands of checkpoints would each wait for the disk.
set_tests_properties(stream-seeds PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)

add_library(sample_log STATIC sample_log.cpp)
target_link_libraries(sample_log PUBLIC test_support)
target_compile_definitions(sample_log PUBLIC COMM_RUN="$<TARGET_FILE:comm-run>" LOGSTATS="$<TARGET_FILE:comm-logstats>")
add_dependencies(sample_log comm-run comm-logstats)
comm_test(logstats SOURCES logstats.cpp LIBRARIES sample_log)

add_executable(soak-logstats kills.cpp)
target_link_libraries(soak-logstats PRIVATE sample_log test_soak)
add_test(NAME logstats-kills COMMAND soak-logstats --seed 1 --seeds 6)
set_tests_properties(logstats-kills PROPERTIES ENVIRONMENT LIBCOMM_TEST_LINES=500000)
