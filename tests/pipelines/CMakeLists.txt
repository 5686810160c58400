comm_link_test(pipeline-flow SOURCES flow_test.cpp)
comm_test(pipeline-endings SOURCES endings_test.cpp LIBRARIES test_ranks)
comm_test(pipeline-stages SOURCES keys_test.cpp members_test.cpp LIBRARIES test_ranks)
comm_test(pipeline-stopping SOURCES stopping_test.cpp LIBRARIES test_ranks)

# Each of its plans is refused by the compiler; the test reads the messages.
add_library(pipeline-misfits OBJECT EXCLUDE_FROM_ALL misfits.cpp)
target_link_libraries(pipeline-misfits PRIVATE comm)
set(misfit_command "${CMAKE_CURRENT_BINARY_DIR}/misfit_command")
file(GENERATE OUTPUT "${misfit_command}" CONTENT "${CMAKE_CXX_COMPILER}
-std=c++20
-fsyntax-only
-I$<JOIN:$<TARGET_PROPERTY:pipeline-misfits,INCLUDE_DIRECTORIES>,
-I>
${CMAKE_CURRENT_SOURCE_DIR}/misfits.cpp
")
set_target_properties(pipeline-misfits PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

comm_test(pipeline-programs SOURCES programs_test.cpp LIBRARIES test_support)
target_compile_definitions(test-pipeline-programs PRIVATE MISFIT_COMMAND="${misfit_command}")
add_dependencies(test-pipeline-programs comm-run comm-gzip comm-mandelbrot)
