target_sources(comm PRIVATE info.cpp)
