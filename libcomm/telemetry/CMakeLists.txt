target_sources(comm_core PRIVATE stats_segment.cpp stats_reader.cpp hold.cpp telemetry.cpp timeline.cpp trace_file.cpp)
