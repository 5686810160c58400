target_sources(comm_core PRIVATE
  hold.cpp
  stats_reader.cpp
  stats_segment.cpp
  telemetry.cpp
  timeline.cpp
  trace_file.cpp
  trace_format.cpp
  trace_lock.cpp)
target_link_libraries(comm_core PRIVATE nlohmann_json::nlohmann_json)
