target_sources(comm PRIVATE io_actor.cpp io_source.cpp)
