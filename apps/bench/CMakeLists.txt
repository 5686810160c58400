comm_app(bench SOURCES actor_tests.cpp mail_exercises.cpp main.cpp pipeline_test.cpp plan.cpp surveys.cpp
                       tag_exercises.cpp worker_tests.cpp)
comm_skip_optimiser(main.cpp)

add_subdirectory(peers)
