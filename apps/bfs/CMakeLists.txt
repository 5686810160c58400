comm_app(bfs SOURCES main.cpp search.cpp)
comm_skip_optimiser(main.cpp)
