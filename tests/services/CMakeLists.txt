add_library(services_cast STATIC cast.cpp)
target_link_libraries(services_cast PUBLIC test_ranks)

comm_link_test(actor-model SOURCES model.cpp LIBRARIES services_cast)
comm_test(services SOURCES services.cpp apart.cpp tested_driver.cpp LIBRARIES services_cast net_rig)
target_compile_definitions(test-services PRIVATE HAVE_OFI=$<TARGET_EXISTS:comm-ofi>)

comm_test(kv SOURCES kv.cpp LIBRARIES test_support)
add_dependencies(test-kv comm-kv comm-run)
