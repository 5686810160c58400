add_library(fuzz_targets STATIC
  codec_target.cpp
  frame_player.cpp
  frames_target.cpp
  handshake_target.cpp
  launcher_target.cpp
  rank_rig.cpp
  scripted_driver.cpp
  shm_target.cpp
  stream_target.cpp
  tcp_target.cpp
  text_targets.cpp)
target_link_libraries(fuzz_targets PUBLIC comm_internals comm_shm net_rig Boost::headers)

comm_test(input SOURCES link_test.cpp refusal_test.cpp replay_test.cpp LIBRARIES fuzz_targets comm_cma test_support)
target_compile_definitions(test-input PRIVATE KEPT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/kept")

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=fuzzer")
  add_executable(comm-fuzz fuzzer.cpp)
  target_link_libraries(comm-fuzz PRIVATE fuzz_targets)
  target_link_options(comm-fuzz PRIVATE -fsanitize=fuzzer)
  # Tracing the targets' own comparisons would only cost time.
  target_compile_options(fuzz_targets PRIVATE -O1 -fno-sanitize-coverage=trace-cmp)
  target_compile_options(comm-fuzz PRIVATE -fno-sanitize=all)
endif()
