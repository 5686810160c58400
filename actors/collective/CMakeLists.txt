target_sources(comm PRIVATE collective_actor.cpp collective_task.cpp)
