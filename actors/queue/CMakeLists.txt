target_sources(comm PRIVATE queue.cpp)
target_link_libraries(comm PRIVATE comm_mq)
