add_library(test_pair STATIC pair.cpp)
target_link_libraries(test_pair PUBLIC test_ranks)

comm_link_test(conformance SOURCES atomics.cpp failure.cpp lending.cpp memory.cpp tags.cpp workers.cpp LIBRARIES test_pair)
