target_sources(comm_core PRIVATE ballot.cpp gatherings.cpp job_state.cpp job_state_encoding.cpp log_entry.cpp log_replica.cpp
  log_replica_gossip.cpp shard_map.cpp suspicions.cpp view.cpp)
