comm_library(comm_sim STATIC sim.cpp)
target_link_libraries(comm_sim PUBLIC comm_core)
