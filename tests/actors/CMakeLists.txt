comm_link_test(actors SOURCES mail.cpp)
