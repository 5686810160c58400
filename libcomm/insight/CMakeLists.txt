target_sources(comm_core PRIVATE board.cpp board_reader.cpp hold.cpp insight.cpp timeline.cpp trace_file.cpp)
