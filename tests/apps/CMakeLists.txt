comm_test(apps SOURCES programs.cpp LIBRARIES test_support)
add_dependencies(test-apps comm-run comm-bench comm-hello comm-wordcount)
