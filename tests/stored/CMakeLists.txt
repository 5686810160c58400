# The folders here were written by releases, and never change. tests/streams opens the checkpoint.
comm_test(stored SOURCES keyed_states.cpp LIBRARIES comm test_support)
target_compile_definitions(test-stored PRIVATE STORED_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}")
