comm_test(keyed SOURCES counters.cpp lifetimes.cpp mail.cpp moves.cpp processes.cpp seeds.cpp states.cpp
          LIBRARIES test_ranks)
add_dependencies(test-keyed comm-bank)
