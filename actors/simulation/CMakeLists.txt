target_sources(comm PRIVATE simulated_job.cpp simulation.cpp)
target_link_libraries(comm PRIVATE comm_sim)
