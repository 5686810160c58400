add_library(test_actors STATIC test_actors.cpp)
target_compile_definitions(test_actors PRIVATE COMM_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
target_link_libraries(test_actors PUBLIC test_ranks)

comm_link_test(actor-model SOURCES model.cpp LIBRARIES test_actors)
comm_test(services SOURCES services.cpp apart.cpp tested_driver.cpp LIBRARIES test_actors net_rig)
target_compile_definitions(test-services PRIVATE HAVE_OFI=$<TARGET_EXISTS:comm-ofi>)

comm_test(kv SOURCES kv.cpp LIBRARIES test_support)
add_dependencies(test-kv comm-kv comm-run)
