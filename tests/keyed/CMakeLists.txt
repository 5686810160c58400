comm_test(keyed SOURCES clears.cpp counters.cpp leaving.cpp lifetimes.cpp mail.cpp moves.cpp processes.cpp seeds.cpp
          states.cpp wire.cpp LIBRARIES test_ranks comm_internals Boost::headers)
add_dependencies(test-keyed comm-bank)
