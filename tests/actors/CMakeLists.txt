comm_link_test(actors SOURCES mail.cpp)
comm_test(portable SOURCES portable.cpp LIBRARIES test_ranks)
comm_test(mistakes SOURCES mistakes.cpp LIBRARIES test_ranks)
