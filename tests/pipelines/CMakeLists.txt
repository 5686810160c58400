comm_link_test(pipeline-flow SOURCES flow_test.cpp)
comm_test(pipeline-endings SOURCES endings_test.cpp LIBRARIES test_ranks)
comm_test(pipeline-stages SOURCES keys_test.cpp members_test.cpp LIBRARIES test_ranks)
comm_test(pipeline-stopping SOURCES stopping_test.cpp LIBRARIES test_ranks)

comm_test(pipeline-programs SOURCES programs_test.cpp LIBRARIES test_support)
comm_misfits(pipeline-misfits pipeline-programs)
add_dependencies(test-pipeline-programs comm-run comm-gzip comm-mandelbrot)
