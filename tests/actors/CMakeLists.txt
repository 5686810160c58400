comm_link_test(actors SOURCES mail.cpp)
comm_link_test(runs SOURCES runs.cpp)
comm_test(portable SOURCES portable.cpp LIBRARIES test_ranks)
comm_test(mistakes SOURCES mistakes.cpp LIBRARIES test_ranks)
comm_test(members SOURCES members.cpp LIBRARIES test_ranks)
comm_test(layouts SOURCES layouts.cpp LIBRARIES comm)

comm_test(drift SOURCES drift.cpp LIBRARIES test_ranks)
add_executable(test-drift-newer drift.cpp)
target_compile_definitions(test-drift-newer PRIVATE NEWER)
target_link_libraries(test-drift-newer PRIVATE test_main test_ranks)
set_target_properties(test-drift-newer PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(test-drift test-drift-newer)

# Each of its types is refused by the compiler; the test reads the messages.
add_library(type-misfits OBJECT EXCLUDE_FROM_ALL misfits.cpp)
target_link_libraries(type-misfits PRIVATE comm)
set_target_properties(type-misfits PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set(misfit_command "${CMAKE_CURRENT_BINARY_DIR}/misfit_command")
file(GENERATE OUTPUT "${misfit_command}" CONTENT "${CMAKE_CXX_COMPILER}
-std=c++20
-fsyntax-only
-I$<JOIN:$<TARGET_PROPERTY:type-misfits,INCLUDE_DIRECTORIES>,
-I>
${CMAKE_CURRENT_SOURCE_DIR}/misfits.cpp
")
comm_test(misfits SOURCES misfits_test.cpp LIBRARIES test_support)
target_compile_definitions(test-misfits PRIVATE MISFIT_COMMAND="${misfit_command}")
