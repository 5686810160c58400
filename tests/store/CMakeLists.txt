comm_test(store SOURCES client.cpp failures.cpp processes.cpp queue.cpp speed.cpp
                LIBRARIES test_support SQLite::SQLite3)
