# A library, so that comm-bench and its peers compile nlohmann-json once between them.
add_library(bench_json STATIC json_result.cpp)
target_include_directories(bench_json PRIVATE "${PROJECT_SOURCE_DIR}/apps")
target_link_libraries(bench_json PRIVATE nlohmann_json::nlohmann_json)
comm_warnings(bench_json)

comm_app(bench SOURCES actor_tests.cpp keyed_tests.cpp mail_exercises.cpp mail_histogram.cpp main.cpp pipeline_test.cpp
                       plan.cpp programs.cpp surveys.cpp tag_exercises.cpp task_exercises.cpp worker_tests.cpp)
target_link_libraries(comm-bench PRIVATE bench_json)
comm_skip_optimiser(main.cpp)

add_subdirectory(peers)
