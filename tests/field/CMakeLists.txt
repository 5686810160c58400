comm_link_test(field SOURCES exhaustion.cpp host_conditions.cpp traffic.cpp LIBRARIES test_pair test_actors)

comm_test(field-programs SOURCES limits.cpp names.cpp LIBRARIES test_support)
target_compile_definitions(test-field-programs PRIVATE RANK_PROGRAM="$<TARGET_FILE:launch-rank>")
add_dependencies(test-field-programs comm-run comm-gzip comm-heat comm-hello comm-kv comm-mandelbrot comm-wordcount)

comm_test(field-rings SOURCES rings.cpp ../net/any_driver.cpp LIBRARIES net_rig comm_drivers)
comm_test(field-kernels SOURCES kernels.cpp LIBRARIES test_support)

# Replicas also vanish behind the other links.
set(links tcp)
if(TARGET comm-ofi)
  list(APPEND links ofi)
endif()
foreach(link IN LISTS links)
  add_test(NAME field-replicas/${link} COMMAND test-pipeline-endings "--test-case=with retry? the work*,without retry*")
  set_tests_properties(field-replicas/${link} PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION "test cases: +[01] "
                                                         ENVIRONMENT "COMM_TRANSPORTS=${link};COMM_INTERFACES=lo")
endforeach()

add_test(NAME guarantees-page COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -P
                                      "${CMAKE_CURRENT_SOURCE_DIR}/named_tests.cmake")
