comm_test(apps SOURCES inputs.cpp outputs.cpp programs.cpp LIBRARIES test_support)
add_dependencies(test-apps comm-run comm-bench comm-bfs comm-gzip comm-heat comm-hello comm-info comm-kv
  comm-mandelbrot comm-top comm-wordcount)
