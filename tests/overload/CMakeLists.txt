comm_link_test(overload SOURCES floods.cpp room.cpp LIBRARIES test_actors)
comm_test(draining SOURCES backlog.cpp draining.cpp limits.cpp LIBRARIES test_actors comm_internals)
