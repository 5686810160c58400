add_library(test_pair STATIC pair.cpp)
target_link_libraries(test_pair PUBLIC test_ranks)

comm_link_test(conformance SOURCES atomics.cpp failure.cpp lending.cpp memory.cpp tags.cpp workers.cpp LIBRARIES test_pair)
if(TARGET comm-ofi)
  # Only this has RMA.
  add_test(NAME conformance/ofi/unencrypted COMMAND test-conformance)
  set_tests_properties(conformance/ofi/unencrypted PROPERTIES TIMEOUT 600
    ENVIRONMENT "COMM_TRANSPORTS=ofi;COMM_INTERFACES=lo;COMM_OFI_PROVIDER=tcp;COMM_ENCRYPTION=off")
endif()
