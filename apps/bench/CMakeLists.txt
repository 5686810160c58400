comm_app(bench actor_tests.cpp mail_exercises.cpp main.cpp plan.cpp tag_exercises.cpp worker_tests.cpp)
target_sources(comm-bench PRIVATE pipeline_test.cpp surveys.cpp)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_subdirectory(peers)
