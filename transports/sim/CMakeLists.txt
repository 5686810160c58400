comm_library(comm_sim STATIC cuts.cpp link.cpp memory.cpp sim.cpp)
target_link_libraries(comm_sim PUBLIC comm_core)
