target_sources(comm_core PRIVATE checkpoint_store.cpp input_share.cpp line_files.cpp line_pipes.cpp manifest.cpp
  partition_clock.cpp result_file.cpp text_file.cpp)
