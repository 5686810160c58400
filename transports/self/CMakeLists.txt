comm_library(comm_self STATIC self.cpp)
target_link_libraries(comm_self PUBLIC comm_core)
comm_driver(self comm_self ALWAYS)
