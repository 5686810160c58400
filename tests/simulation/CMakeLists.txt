# The programs with actors spend little time in their own code, and take long to optimise.
set(models collective_model.cpp collectives_program.cpp mail_model.cpp memory_program.cpp sim_fixture.cpp tags_program.cpp)
set_source_files_properties(${models} PROPERTIES COMPILE_OPTIONS -O1)
add_library(scenarios STATIC ${models} flood_program.cpp mail_program.cpp pipeline_program.cpp scenario.cpp)
target_link_libraries(scenarios PUBLIC comm_internals)

add_executable(soak-sim main.cpp)
target_link_libraries(soak-sim PRIVATE scenarios test_soak)
add_test(NAME simulation-seeds COMMAND soak-sim --seed 1 --seeds 1500)

comm_test(simulation SOURCES fixture_test.cpp job_test.cpp loans_test.cpp seeds_test.cpp LIBRARIES scenarios test_support)
target_compile_definitions(test-simulation PRIVATE SOAK_SIM="$<TARGET_FILE:soak-sim>")
add_dependencies(test-simulation soak-sim)
