comm_library(comm_mq STATIC mq.cpp)
target_link_libraries(comm_mq PUBLIC comm_core PRIVATE rt)
