comm_test(host SOURCES host.cpp LIBRARIES test_pair comm_shm)
target_compile_definitions(test-host PRIVATE HAVE_OFI=$<TARGET_EXISTS:comm-ofi>)
comm_test(worker SOURCES actors.cpp durations.cpp idling.cpp info.cpp queues.cpp sources.cpp LIBRARIES test_pair comm_internals Boost::headers rt)
add_dependencies(test-worker comm-info)
